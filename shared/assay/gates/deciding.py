"""The decision that both gates make: which partitions, or whether the table, may go through."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from sqlglot import exp

from assay.checking.judging import Judgement, judge
from assay.checking.marking import REASONS
from assay.checking.scope import Scope
from assay.errors import AssayError
from assay.gates.desk import Desk, delivery
from assay.gates.layout import Side, created
from assay.gates.tables import shaped_like
from assay.gates.versions import Records
from assay.partitions import Calendar, Key
from assay.results import Attempt, Outcome, Result, Subject
from assay.rules.base import Rule
from assay.sql import build
from assay.sql.build import Sql
from assay.warehouse import Relation, Store, Warehouse

_WORKING: tuple[Side, ...] = ("stage", "marked", "standin")


@dataclass(frozen=True)
class Tally:
    rows: int = 0  # that go on
    quarantined: int = 0
    content: str = ""


@dataclass
class Decision:
    attempts: list[Attempt]
    judgement: Judgement

    @property
    def admitted(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome != "blocked"]


@contextmanager
def working_tables(store: Store, desk: Desk) -> Iterator[None]:
    """Clears what a killed run left, and what this one makes."""

    def clear() -> None:
        for side in _WORKING:
            store.drop(desk.layer.side(side, desk.file.table))

    clear()
    try:
        yield
    finally:
        with suppress(AssayError):  # the next run clears them, and the error at hand matters more
            clear()


def by_partition(warehouse: Warehouse, calendar: Calendar | None, rows: Relation, *values: Sql) -> dict[Key, Sequence]:
    if calendar is None:
        return {None: warehouse.fetch(build.select(values, rows.source)).values[0]}
    keyed = build.select([exp.Star(), build.named(calendar.key_sql(warehouse, rows), "_assay_key")], rows.source)
    key = build.column("_assay_key")
    found = warehouse.fetch(build.select([key, *values], keyed, group=[key])).values
    return {calendar.key_of(row[0]): row[1:] for row in sorted(found)}


def within(scope: Scope, rows: Relation, keys: Collection[Key]) -> Relation:
    """Those of the scope's rows that lie in some of its partitions."""
    if scope.calendar is None or set(keys) == set(scope.keys):
        return rows
    return rows.where(scope.calendar.holds(scope.warehouse, rows, keys))


def _tallies(store: Store, scope: Scope, judgement: Judgement, hashed: bool) -> dict[Key, Tally]:
    rows, reasons = (judgement.marked, build.column(REASONS)) if judgement.marked else (scope.rows, None)
    values = [build.count_rows(), exp.Count(this=reasons) if reasons else build.number(0)]
    if hashed:
        cells = [*map(build.column, rows.names), build.cast(reasons or exp.null(), "text")]
        values.append(exp.Sum(this=store.row_hash(cells)))
    found = by_partition(store, scope.calendar, rows, *values)
    counted = {key: Tally(total - aside, aside, str(content)) for key, (total, aside, *content) in found.items()}
    return {key: counted.get(key, Tally()) for key in scope.keys}


def decide(
    store: Store,
    desk: Desk,
    scope: Scope,
    rules: Sequence[Rule],
    records: Records,
    *,
    subject: Subject,
    admitted: Outcome,
    version_of: Callable[[Key, Tally], str],
    delivered: Callable[[Judgement, Mapping[Key, Tally]], Mapping[Key, Result]],
    stored: Relation | None,
    hashed: bool = False,
) -> Decision:
    """Judges the scope. `stored` is the table that its rows are bound for, unless they replace all of it."""

    def write_down(marks: Relation) -> Relation:
        table = desk.layer.side("marked", desk.file.table)
        store.drop(table)
        store.create(table, marks.source, working=True)  # type: ignore[arg-type]
        store.analyze(table)
        return replace(marks, source=created(store, table).source)

    def beside(keys: Collection[Key]) -> Relation | None:
        if stored is None:
            return None
        staying = (
            stored if scope.calendar is None else stored.where(build.negated(scope.calendar.holds(store, stored, keys)))
        )
        return shaped_like(store, staying, scope.rows)

    attempts: dict[Key, Attempt] = {}
    keys = list(scope.keys)
    while True:
        part = replace(scope.only(keys), stored=beside(keys))
        judgement = judge(rules, part, write_down)
        tallies = _tallies(store, part, judgement, hashed)
        own = delivered(judgement, tallies)
        for key, tally in tallies.items():
            version, results = version_of(key, tally), [own[key], *judgement.results[key]]
            failed = {result.name for result in results if result.blocks}
            overrides = [override for override in records.overrides(key, version) if override.rule in failed]
            facts = {"version": version, "partition": key, "rows": tally.rows, "quarantined": tally.quarantined}
            attempts[key] = attempt = desk.attempt(subject, admitted, results, overrides=overrides, **facts)
            if attempt.blockers:
                attempt.outcome = "blocked"
        passing = [key for key in keys if attempts[key].outcome != "blocked"]
        # A rule across partitions has judged a table that will not come to be, now that some are held back.
        if passing in ([], keys) or not any(rule.scope == "table" for rule in rules):
            return Decision(list(attempts.values()), judgement)
        keys = passing


def all_or_none(decision: Decision, why: str) -> None:
    if len(decision.admitted) < len(decision.attempts):
        for attempt in decision.admitted:
            attempt.outcome, attempt.results[0] = "blocked", delivery(attempt.table, "fail", why)
