"""Rows set aside. Each table has a quarantine table at each gate: its own columns, then why, when and from where."""

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

from sqlglot import exp

from assay.checking.marking import REASONS, goes_on
from assay.checking.scope import Scope
from assay.gates import tables
from assay.gates.desk import Desk
from assay.gates.layout import Layer, existing
from assay.partitions import Key
from assay.results import DELIVERY, Attempt
from assay.settings import FOREVER
from assay.sql import build
from assay.sql.build import Sql
from assay.warehouse import Relation, Store, Warehouse

SET_ASIDE_AT = "_assay_set_aside_at"
PARTITION_START = "_assay_partition_start"  # NULL without partitions, and for a row outside them all
OWN = (REASONS, SET_ASIDE_AT, PARTITION_START)


def waiting(warehouse: Warehouse, layer: Layer, table: str) -> Relation | None:
    """The rows set aside, showing the table's own columns."""
    rows = existing(warehouse, layer.side("quarantine", table))
    return rows and replace(rows, columns=tuple(column for column in rows.columns if column.name not in OWN))


def of_partitions(desk: Desk, keys: Collection[Key]) -> Sql:
    if desk.traits.calendar is None:
        return exp.true()
    starts = [build.moment(desk.traits.calendar.wall(key)) for key in keys if key]
    return build.column(PARTITION_START).isin(*starts) if starts else exp.false()


def point_queries(store: Store, desk: Desk, attempt: Attempt, home: exp.Table) -> None:
    """Rewrites the queries that find failing rows to read `home`, or the quarantine, in place of working tables."""
    table = desk.file.table
    unmarked = build.select([exp.Star(), build.named(build.cast(exp.null(), "text"), REASONS)], home)
    sorting = {rule.name for rule in desk.file.rules if getattr(rule, "quarantine", False)}
    for result in (result for result in attempt.results if result.query):
        if result.name in sorting and attempt.outcome != "blocked":
            reasons = build.call("string_to_array", build.column(REASONS), build.call("chr", build.number(10)))
            found = build.is_set(build.call("array_position", reasons, build.text(result.name)))
            result.query = store.sql(build.select([exp.Star()], desk.layer.side("quarantine", table), found))
        elif result.query:
            result.query = result.query.replace(store.sql(desk.layer.side("stage", table)), store.sql(home))
            marked = store.sql(desk.layer.side("marked", table))
            result.query = result.query.replace(marked, store.sql(build.aliased(unmarked, "_assay_rows")))


def _write(store: Store, desk: Desk, rows: Relation | None, own: tuple[Sql, Sql], superseded: Sql | None) -> None:
    table = desk.layer.side("quarantine", desk.file.table)
    if rows is not None:
        added = (build.cast(own[0], "text"), build.moment(desk.now), build.cast(own[1], "timestamp"))
        query = build.select([*map(build.column, rows.names), *map(build.named, added, OWN)], rows.source)
        tables.add(store, table, Relation(query, store.describe(query)), instead_of=superseded, loose=True)
    elif superseded is not None and existing(store, table):
        store.delete(table, superseded)


def set_aside(store: Store, desk: Desk, marked: Relation | None, superseded: Sql | None) -> None:
    """Keeps the marked rows that do not go on, in place of the earlier ones that they supersede."""
    calendar = desk.traits.calendar
    start = calendar.key_sql(store, marked) if calendar and marked else exp.null()
    _write(store, desk, marked and marked.where(build.negated(goes_on())), (build.column(REASONS), start), superseded)


def set_aside_strays(store: Store, desk: Desk, strays: Relation | None, batch: Relation) -> None:
    """Keeps rows outside every partition, in place of earlier copies of any row of this batch."""
    earlier = waiting(store, desk.layer, desk.file.table)
    superseded = None
    if earlier and store.count(earlier.where(build.is_null(build.column(PARTITION_START)))):
        row = store.row_hash([build.column(name) for name in batch.names if name in earlier.names])
        again = exp.In(this=row, query=build.select([row], batch.source).subquery())
        superseded = build.all_of(build.is_null(build.column(PARTITION_START)), again)
    _write(store, desk, strays, (build.text(f"{DELIVERY}\n"), exp.null()), superseded)


def with_keys_of(store: Store, table: exp.Table, scope: Scope, rows: Relation, *, nulls_match: bool = False) -> Sql:
    """Whether a row of `table` has the merge key of one of `rows`."""
    pairs = [(build.column(name, "_assay_new"), build.column(name, table.name)) for name in scope.merge_key]
    if nulls_match:
        same = [store.same(build.cast(new, "text"), build.cast(old, "text")) for new, old in pairs]
    else:
        same = [new.eq(old) for new, old in pairs]
    return exp.Exists(
        this=build.select([build.number(1)], build.aliased(rows.source, "_assay_new"), build.all_of(*same))
    )


def expire(store: Store, desk: Desk, keep: timedelta | None) -> None:
    table = desk.layer.side("quarantine", desk.file.table)
    if keep is not None and existing(store, table):
        store.delete(table, build.column(SET_ASIDE_AT) < build.moment(desk.now - min(keep, FOREVER)))
