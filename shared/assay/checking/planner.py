"""Turns what many rules ask of one table into few queries. Nothing runs until the first answer is read."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlglot import exp

from assay.checking.privacy import HIDDEN
from assay.checking.scope import PARTITION, Scope
from assay.checking.values import as_json
from assay.errors import RuleError
from assay.partitions import Key
from assay.sql import build
from assay.sql.build import Sql

Answer = Callable[[Key], Any]  # raises the RuleError of the query that should have given it
Sample = list[dict[str, Any]]

_WIDEST = 500  # values in one query; Postgres allows 1,664


@dataclass(eq=False)
class _Measure:
    """One aggregate over the rows that `where` leaves."""

    value: Sql
    where: Sql | None
    values: dict[Key, Any] | None = None
    error: RuleError | None = None


class Planner:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._measures: dict[tuple[str, str], _Measure] = {}

    def count(self, condition: Sql | None = None) -> Answer:
        """How many rows meet a condition."""
        if condition is None:
            answer = self._ask(build.count_rows(), None)
        elif self.scope.warehouse.fuses(self.scope.rows):
            answer = self._ask(exp.Count(this=build.when(condition, build.number(1))), None)
        else:
            answer = self._ask(build.count_rows(), condition)
        return lambda key: int(answer(key) or 0)

    def aggregate(self, value: Sql, where: Sql | None = None) -> Answer:
        answer = self._ask(value, where)
        if not self.scope.calendar:
            return answer
        rows = self._ask(build.count_rows(), where)
        of_nothing = cache(lambda: self.scope.warehouse.fetch(build.select([value], self.scope.source, exp.false())))
        return lambda key: answer(key) if rows(key) else of_nothing().values[0][0]

    def count_by(self, query: exp.Query) -> Answer:
        """A count that needs its own query, which selects `scope.group` and then the count."""
        counts = _once(lambda: {key: row[0] for key, row in self._keyed(query)})
        return lambda key: int(counts().get(key) or 0)

    def samples(self, query: exp.Query, limit: int, shown: Callable[[str], bool]) -> Callable[[Key], Sample]:
        """Some rows of a query, for each partition. It selects `scope.group` first."""

        def fetch() -> dict[Key, Sample]:
            rows = self.scope.warehouse.fetch(self._limited(query, limit))
            found: dict[Key, Sample] = defaultdict(list)
            for row in rows.values:
                cells = [
                    (name, cell) for name, cell in zip(rows.names, row, strict=True) if not name.startswith("_assay_")
                ]
                found[self._key(row)].append({name: as_json(cell) if shown(name) else HIDDEN for name, cell in cells})
            return found

        fetched = _once(fetch)
        return lambda key: fetched()[key] if limit else []

    def _limited(self, query: exp.Query, limit: int) -> exp.Query:
        if not self.scope.calendar:
            return build.select([exp.Star()], query).limit(limit)
        order = exp.Order(expressions=[build.column(PARTITION)])
        rank = exp.Window(this=exp.RowNumber(), partition_by=self.scope.group, order=order)
        ranked = build.select([exp.Star(), build.named(rank, "_assay_rank")], query)
        return build.select([exp.Star()], ranked, build.column("_assay_rank") <= limit)

    def _key(self, row: Sequence[Any]) -> Key:
        return self.scope.calendar.key_of(row[0]) if self.scope.calendar else None

    def _keyed(self, query: exp.Query) -> Iterator[tuple[Key, Sequence[Any]]]:
        for row in self.scope.warehouse.fetch(query).values:
            yield self._key(row), row[len(self.scope.group) :]

    def _ask(self, value: Sql, where: Sql | None) -> Answer:
        """Measures are told apart by their text, since trees that differ only in case can compare as equal."""
        spell = self.scope.warehouse.sql
        key = spell(value), "" if where is None else spell(where)
        measure = self._measures.setdefault(key, _Measure(value, where))

        def answer(key: Key) -> Any:
            if measure.values is None and measure.error is None:
                for batch in self._batches():
                    self._run(batch)
            if measure.values is None:
                raise measure.error or AssertionError("a measure was left out of every batch")
            return measure.values.get(key)

        return answer

    def _batches(self) -> Iterator[list[_Measure]]:
        """Measures of the same rows share a scan, except DISTINCT ones, which would make that scan serial."""
        batches: dict[tuple[str, str], list[_Measure]] = defaultdict(list)
        for (value, where), measure in self._measures.items():
            if measure.values is None and measure.error is None:
                batches[where, value if measure.value.find(exp.Distinct) else ""].append(measure)
        for batch in batches.values():
            yield from (batch[start : start + _WIDEST] for start in range(0, len(batch), _WIDEST))

    def _run(self, batch: list[_Measure]) -> None:
        """A query that fails is halved until the measure at fault stands alone, so the others keep their answers."""
        scope = self.scope
        # The closing count makes the engine refuse a value that is no aggregate.
        values = [*scope.group, *(measure.value for measure in batch), build.count_rows()]
        try:
            found = list(self._keyed(build.select(values, scope.source, batch[0].where, group=scope.group)))
            rows = dict(found)
            if len(rows) < len(found) or any(len(row) != len(batch) + 1 for row in rows.values()):
                raise RuleError("This SQL gives several values where one is needed, as COLUMNS and unnest do.")
        except RuleError as error:
            if len(batch) == 1:
                batch[0].error = error
            else:
                self._run(batch[: len(batch) // 2])
                self._run(batch[len(batch) // 2 :])
            return
        for index, measure in enumerate(batch):
            measure.values = {key: row[index] for key, row in rows.items()}


def _once(work: Callable[[], Any]) -> Callable[[], Any]:
    """Like `cache`, but a failure is remembered too, rather than repeated for each partition."""

    @cache
    def outcome() -> Any:
        try:
            return work()
        except RuleError as error:
            return error

    def result() -> Any:
        if isinstance(outcome(), RuleError):
            raise outcome()
        return outcome()

    return result
