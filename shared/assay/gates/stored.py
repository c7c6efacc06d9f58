"""Judges a table where it is, and changes no rows: checks-only runs, tables checked in place, and freshness."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from sqlglot import exp

from assay.checking.judging import Verdicts, judge_stored
from assay.checking.scope import Scope
from assay.errors import RuleError
from assay.gates import versions
from assay.gates.deciding import by_partition
from assay.gates.desk import Desk, Run, delivery, unable
from assay.gates.layout import PUBLISHED, RAW, Layer
from assay.gates.tables import find_stored, records_of
from assay.gates.traits import Traits
from assay.gates.versions import Records
from assay.partitions import Calendar, Key
from assay.results import DELIVERY, Attempt, Gate, Result
from assay.rules.base import Rule
from assay.rules.row import RowRule
from assay.sql import build
from assay.tablefile import TableFile
from assay.warehouse import Relation, Store, Warehouse


def changed_at(warehouse: Warehouse, rows: Relation, records: Records) -> Callable[[], datetime | None]:
    def when() -> datetime | None:
        if records.current:
            return records.changed_at
        if not isinstance(rows.source, exp.Table):
            raise RuleError("These rows are no stored table, so `modified: table` has nothing to go by.")
        return warehouse.modified(rows.source)

    return when


def check_stored(warehouse: Warehouse, file: TableFile, run: Run, gate: Gate) -> list[Attempt]:
    layer: Layer = RAW if gate == "ingestion" else PUBLISHED
    desk = Desk(warehouse, file, gate, layer, Traits.of(file), run)
    try:
        rows = find_stored(warehouse, file.name, layer)
        if rows is None:
            raise RuleError(f"There is no table {file.table if file.in_place else f'{layer.name}.{file.table}'}.")
        desk.traits = Traits.of(file, records_of(warehouse, rows))
        with warehouse.snapshot(desk.traits.timezone):
            attempts = _judged(desk, rows, records_of(warehouse, rows))
    except RuleError as error:
        results = {
            r.name: r
            for r in (*_own(desk, delivery(file.table, "error", str(error))), *unable(file, desk.selected, error))
        }
        attempts = [desk.attempt(layer.name, "checked", list(results.values()))]
    return desk.report(attempts)


def _own(desk: Desk, result: Result) -> list[Result]:
    """The gates' own check, where the table has one and it was asked for."""
    has_one = desk.gate != "freshness" and not desk.file.in_place
    return [result] if has_one and (desk.run.selected is None or DELIVERY in desk.run.selected) else []


def _keys(desk: Desk, rows: Relation, records: Records) -> list[Key]:
    calendar = desk.traits.calendar
    assert calendar is not None
    if records.current:
        return desk.in_window(records.current)
    start, end = desk.run.window or (calendar.first, calendar.horizon(desk.now))
    if desk.run.window:
        return list(calendar.keys_between(start, end))
    present = rows.where(calendar.spans(desk.warehouse, rows, start, end))
    return list(by_partition(desk.warehouse, calendar, present, build.count_rows()))


def judge_strays(rules: Sequence[Rule], scope: Scope, calendar: Calendar) -> Verdicts:
    """Row rules on the rows with no time, or one in the future. Where no gate sets them aside, readers see them."""
    past = calendar.spans(scope.warehouse, scope.rows, calendar.first, calendar.horizon(scope.now))
    earlier = calendar.spans(scope.warehouse, scope.rows, datetime(1000, 1, 1, tzinfo=calendar.zone), calendar.first)
    placed = exp.Coalesce(this=build.any_of(past, earlier), expressions=[exp.false()])
    row_rules = [rule for rule in rules if isinstance(rule, RowRule) and not rule.judges_whole]
    return judge_stored(row_rules, replace(scope, rows=scope.rows.where(build.negated(placed)))) if row_rules else {}


def _judged(desk: Desk, rows: Relation, records: Records) -> list[Attempt]:
    scope = desk.scope(rows, changed_at(desk.warehouse, rows, records))
    strays: Verdicts = {}
    if (calendar := desk.traits.calendar) and desk.gate != "freshness":
        keys = _keys(desk, rows, records)
        if not keys:
            raise RuleError(f"{desk.file.table} has no rows in these partitions.")
        if not records.current and not desk.run.window:
            strays = judge_strays(desk.selected, scope, calendar)
        inside = calendar.holds(desk.warehouse, rows, keys)
        beside = scope.rows.where(build.negated(exp.Coalesce(this=inside.copy(), expressions=[exp.false()])))
        scope = replace(scope, calendar=calendar, keys=tuple(keys), rows=scope.rows.where(inside), stored=beside)
    ids = {key: version.id for key, version in records.current.items()}
    own = _own(desk, delivery(desk.file.table))
    return [
        desk.attempt(desk.layer.name, "checked", [*own, *results], partition=key, version=ids.get(key))
        for key, results in (strays | judge_stored(desk.selected, replace(scope, version=ids.get(None)))).items()
    ]


def check_raw(store: Store, file: TableFile, run: Run) -> list[Attempt]:
    """Where every rule runs and passes on a version that was loaded without them, its record now says so."""
    with RAW.lock(store, file.table):
        attempts = check_stored(store, file, run, "ingestion")
        current, names = versions.read(store, RAW, file.table).current, {rule.name for rule in file.rules}
        proven = [
            replace(version, complete=True, rules_hash=file.rules_hash)
            for attempt in attempts
            if (version := current.get(attempt.partition)) and not version.complete and version.id == attempt.version
            if not attempt.blockers and names <= {result.name for result in attempt.results}
        ]
        if proven:
            with store.transaction():
                versions.write(store, RAW, proven)
    return attempts
