"""Checks data where it is, with no gate and no record: `assay check`, and `assay.check` in Python."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from sqlglot import exp

from assay.checking.judging import judge, judge_stored
from assay.checking.scope import Name, Scope, folded
from assay.checking.summary import summarise
from assay.checking.values import counted
from assay.errors import AssayError, RuleError, SourceError
from assay.gates.deciding import by_partition
from assay.gates.desk import delivery, file_modified
from assay.gates.layout import PUBLISHED, RAW
from assay.gates.stored import changed_at, judge_strays
from assay.gates.tables import find_stored, records_of
from assay.gates.traits import Traits, guarded, require_sensitive
from assay.gates.versions import Records
from assay.history import History
from assay.results import Result, Status, worst
from assay.rules.base import MAX_SAMPLE, Rule
from assay.sources import Source, find_files, read_frame, read_source
from assay.sql import build
from assay.tablefile import TableFile, table_file_from
from assay.warehouse import Relation, Warehouse
from assay.warehouse.duckdb import Engine as DuckDB


@dataclass(frozen=True)
class Results:
    """The verdicts of one check, in rule order. It is true where no rule failed or could not run."""

    results: list[Result]

    @property
    def status(self) -> Status:
        return worst(self.results)

    @property
    def passed(self) -> bool:
        return self.status in ("pass", "warn")

    def to_dict(self) -> dict[str, Any]:
        return {"results": [result.to_dict() for result in self.results]}

    def __bool__(self) -> bool:
        return self.passed

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, which: int | str) -> Result:
        return self.results[which] if isinstance(which, int) else {r.name: r for r in self.results}[which]

    def __str__(self) -> str:
        return "\n".join(f"{r.status:5}  {r.name}  {r.message or ''}".rstrip() for r in self.results)


class Checker:
    """Finds what a name means: the data given for it, else the warehouse's table, else its rule file's source."""

    def __init__(
        self,
        files: Sequence[TableFile],
        data: Mapping[str, Any],
        warehouse: Warehouse | None = None,
        *,
        now: datetime | None = None,
        sample: int | None = None,
        history: History | None = None,
        explain: Callable[[str], None] | None = None,
    ) -> None:
        self.all_files = files
        self.files = {folded(file.name): file for file in sorted(files, key=lambda f: f.header.source is not None)}
        self.data = {tuple(name.casefold().split(".")): value for name, value in data.items()}
        self.warehouse, self.now, self.sample, self.history = warehouse, now, sample, history
        self.explain = explain

    def check(self, file: TableFile, rules: Sequence[Rule] | None = None, *, sets_aside: bool = True) -> list[Result]:
        """Raises AssayError where the table's own rows cannot be had."""
        rules = file.rules if rules is None else rules
        with ExitStack() as stack:
            scope, traits = self.scope(file, stack)
            parts, strays = _partitioned(replace(scope, history=self.history, explain=self.explain), traits)
            if sets_aside:
                return [*summarise(judge(rules, parts).results.items()), *strays]
            outside = judge_strays(rules, scope, traits.calendar) if strays and traits.calendar else {}
            return summarise((judge_stored(rules, parts) | outside).items())

    def _stored(self, name: Name) -> Relation | None:
        if self.warehouse is None or folded(name) in self.data:
            return None
        places = (None, PUBLISHED, RAW) if len(name) == 1 else (None,)
        return next(filter(None, (find_stored(self.warehouse, name, layer) for layer in places)), None)

    def _traits(self, name: Name, file: TableFile | None, records: Records | None = None) -> Traits:
        """What one of a table's rule files says of it holds in the others too, as it does between locations."""
        traits = Traits.of(file, records) if file else Traits()
        headers = [other.header for other in (file, *self.all_files) if other and folded(other.name) == folded(name)]
        traits = replace(traits, sensitive=(*traits.sensitive, *(n for header in headers for n in header.sensitive)))
        if records and records.newest:
            return traits
        timezone = next((header.timezone for header in headers if header.timezone), "UTC")
        return replace(traits, timezone=timezone, partition=next(filter(None, (h.partition for h in headers)), None))

    def _source(self, name: Name, file: TableFile | None) -> tuple[Source, Path] | None:
        file = file if file and file.header.source else self.files.get(folded(name))
        source, given = (file and file.header.source) or Source(), self.data.get(folded(name))
        if given is not None:
            elsewhere = dict.fromkeys(("python", "url_env", "table", "query"))
            return source.model_copy(update={**elsewhere, "path": str(given)}), Path.cwd()
        return (source, file.base) if file and (source.path or source.python or source.url_env) else None

    def _read(self, scratch: DuckDB, name: Name, file: TableFile | None) -> Relation:
        """Brings a table into the scratch database."""
        traits, given = self._traits(name, file), self.data.get(folded(name))
        table, stored = f"_assay_{'.'.join(folded(name))}", self._stored(name)
        if given is not None and not isinstance(given, str | PathLike):
            read_frame(scratch.connection, given, table)
        elif stored is not None and self.warehouse is not None:
            scratch.receive(build.table(table), self.warehouse.arrow(stored))
        elif origin := self._source(name, file):
            read_source(scratch.connection, *origin, table, timezone=traits.timezone, sensitive=traits.sensitive)
        else:
            looked = "the warehouse has no such table" if self.warehouse else "name a --warehouse that has it"
            spelt = ".".join(name)
            raise SourceError(
                f"No data for {spelt}: {looked}; give --data {spelt}=PATH, or a `source` in its rule file."
            )
        rows = scratch.find(table)
        assert rows is not None
        return guarded(rows, [*traits.sensitive, *(stored.sensitive if stored else ())])

    def _is_elsewhere(self, name: Name) -> bool:
        if folded(name) in self.data:
            return True
        return self._source(name, self.files.get(folded(name))) is not None and self._stored(name) is None

    def scope(self, file: TableFile, stack: ExitStack) -> tuple[Scope, Traits]:
        stored = self._stored(file.name)
        records = records_of(self.warehouse, stored) if stored and self.warehouse else Records()
        traits = self._traits(file.name, file, records)
        if traits.conflict:
            raise RuleError(traits.conflict)
        engine: Warehouse
        scratch: DuckDB | None = None
        if stored and self.warehouse and not any(map(self._is_elsewhere, file.parents)):
            engine, rows = self.warehouse, stored
            stack.enter_context(engine.snapshot(traits.timezone))
        else:
            engine = scratch = stack.enter_context(DuckDB.scratch(traits.timezone))
            rows = self._read(scratch, file.name, file)
        require_sensitive(file, rows)

        @cache
        def find(name: Name) -> Relation:
            other = self.files.get(folded(name))
            try:
                found = self._read(scratch, name, other) if scratch else self._stored(name)
            except SourceError as error:
                raise RuleError(str(error)) from None
            if found is None:
                raise RuleError(f"The warehouse has no table {'.'.join(name)}.")
            return guarded(found, self._traits(name, other).sensitive)

        def modified(what: str) -> datetime | None:
            given = self.data.get(folded(file.name))
            if given is not None and not isinstance(given, str | PathLike):
                raise RuleError("Data in memory has no modification time; give `freshness` a timestamp column.")
            if what == "table" and stored and self.warehouse:
                return changed_at(self.warehouse, stored, records)()
            if given is not None and (origin := self._source(file.name, file)):
                return max(found.modified for found in find_files(*origin))
            return file_modified(file if file.header.source else self.files.get(folded(file.name), file))

        now = self.now or datetime.now(UTC)
        now = now if now.tzinfo else now.replace(tzinfo=traits.zone)
        own = guarded(rows, traits.sensitive)
        return Scope(
            engine,
            file.table,
            own,
            traits.zone,
            now,
            lambda n: find(folded(n) if scratch else n),
            modified,
            sample=self.sample,
        ), traits


def _partitioned(scope: Scope, traits: Traits) -> tuple[Scope, list[Result]]:
    """The scope by partition, as a gate would judge it, and a warning for any rows outside them all."""
    calendar, rows = traits.calendar, scope.rows
    if calendar is None or not scope.warehouse.count(rows):
        return scope, []
    span = calendar.spans(scope.warehouse, rows, calendar.first, calendar.horizon(scope.now))
    strays = scope.warehouse.count(rows.where(build.negated(exp.Coalesce(this=span.copy(), expressions=[exp.false()]))))
    keys = tuple(by_partition(scope.warehouse, calendar, rows.where(span), build.count_rows()))
    problem = f"{counted(strays, 'row')} outside every partition ({calendar.partition}), and not checked."
    if not keys:
        raise RuleError(problem)
    warning = [delivery(scope.table, "warn", problem, failing_rows=strays)] if strays else []
    return replace(
        scope, calendar=calendar, keys=keys, rows=rows.where(span), with_strays=rows if strays else None
    ), warning


def check(
    data: Any,
    rules: Any,
    *,
    tables: Mapping[str, Any] | None = None,
    now: datetime | None = None,
    sample: int | None = None,
) -> Results:
    """Checks a DataFrame, an Arrow table or a path.

    `rules` is a rule file's path, its text, its content as a dict, or just its list of rules. `tables` gives the data
    of other tables that the rules name. Raises AssayError for bad rules or unreadable data.
    """
    if data is None:
        raise AssayError("There is no data to check: expected a DataFrame, an Arrow table or a path.")
    if sample is not None and not 0 <= sample <= MAX_SAMPLE:
        raise AssayError(f"`sample` must be from 0 to {MAX_SAMPLE}.")
    file = table_file_from(rules)
    return Results(Checker([file], {**(tables or {}), ".".join(file.name): data}, now=now, sample=sample).check(file))
