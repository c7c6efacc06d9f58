"""Finding stored tables, and writing rows into them when the shapes differ."""

from dataclasses import replace

from sqlglot import exp

from assay.checking.scope import Name
from assay.columns import NUMERIC, Column, match_name
from assay.errors import QueryError
from assay.gates import versions
from assay.gates.layout import LAYERS, Layer, created, existing
from assay.gates.traits import guarded
from assay.gates.versions import Records
from assay.sql import build
from assay.sql.build import Sql
from assay.warehouse import Relation, Store, Warehouse

_WIDENS = {("integer", "float"), ("integer", "decimal"), ("date", "timestamp")}


def records_of(warehouse: Warehouse, rows: Relation) -> Records:
    """Empty for a table that Assay did not write."""
    table = rows.source
    layer = LAYERS.get(table.db) if isinstance(table, exp.Table) else None  # type: ignore[call-overload]
    return versions.read(warehouse, layer, table.name) if layer else Records()


def find_stored(warehouse: Warehouse, name: Name, layer: Layer | None = None) -> Relation | None:
    """A table with its recorded sensitive columns. A bare name is looked for in `layer`."""
    rows = warehouse.find(layer.name, *name) if layer and len(name) == 1 else warehouse.find(*name)
    return rows and guarded(rows, records_of(warehouse, rows).sensitive)


def shaped_like(warehouse: Warehouse, rows: Relation, model: Relation) -> Relation:
    """The rows with the model's columns: NULL for one they lack, and cast where the type differs."""
    have, values = {column.name: column for column in rows.columns}, []
    for column in model.columns:
        own = have.get(column.name)
        value = build.column(column.name) if own else exp.null()
        unharmed = own and (own.native == column.native or (own.type == column.type and own.type in NUMERIC))
        values.append(build.named(value if unharmed else build.cast(value, warehouse.type_of(column)), column.name))
    return replace(model, source=build.select(values, rows.source))


def respelt(rows: Relation, names: list[str]) -> Relation:
    """The rows, with each column that differs from one of `names` only in case or space renamed to it."""
    spelt = [replace(c, name=(match_name(c.name, names) or c.name)) for c in rows.columns]
    if [column.name for column in spelt] == rows.names or len({column.name for column in spelt}) < len(spelt):
        return rows
    values = [build.named(build.column(old), new.name) for old, new in zip(rows.names, spelt, strict=True)]
    return replace(rows, source=build.select(values, rows.source), columns=tuple(spelt))


def put(store: Store, table: exp.Table, rows: Relation) -> None:
    """Replaces all rows. The table takes their shape."""
    if stored := existing(store, table):
        store.replace(stored, respelt(rows, stored.names))
    else:
        store.create(table, rows.select())
    store.analyze(stored.table if stored else table)


def add(store: Store, table: exp.Table, rows: Relation, *, instead_of: Sql | None = None, loose: bool = False) -> None:
    """Adds rows, in place of the stored ones that meet `instead_of`. No stored column or value is lost.

    Where no type holds both the old values and the new, a `loose` table keeps them as text.
    """
    stored = existing(store, table)
    if stored is None:
        return put(store, table, rows)
    table, rows, old = stored.table, respelt(rows, stored.names), {column.name: column for column in stored.columns}
    for column in rows.columns:
        if column.name not in old:
            store.add_column(table, column)
        elif (wider := _wider(store, stored, old[column.name], column, loose)).native != old[column.name].native:
            store.retype_column(table, wider, using=None if has_values(store, stored, wider) else exp.null())
    if instead_of is not None:
        store.delete(table, instead_of)
    types = {column.name: store.type_of(column) for column in created(store, table).columns}
    values = [build.cast(build.column(name), types[name]) for name in rows.names]
    return store.insert(table, rows.names, build.select(values, rows.source))


def has_values(store: Store, stored: Relation, column: Column) -> bool:
    return bool(store.fetch(stored.where(build.is_set(build.column(column.name))).select().limit(1)).values)


def _wider(store: Store, stored: Relation, old: Column, new: Column, loose: bool) -> Column:
    if old.native == new.native or (new.type, old.type) in _WIDENS:
        return old
    if old.type == new.type != "other":
        nulls = [build.select([build.named(build.cast(exp.null(), store.type_of(c)), old.name)]) for c in (old, new)]
        return store.describe(build.union_all(nulls))[0]
    if new.type == "text" or (old.type, new.type) in _WIDENS or not has_values(store, stored, old):
        return new
    if loose:
        return old if old.type == "text" else Column(old.name, "text", "text")
    raise QueryError(
        f"'{old.name}' is stored as {old.type}, and those rows cannot all become {new.type}. Keep its type with "
        "`source.types`, make it text, or start the table afresh after `assay retire --drop`."
    )
