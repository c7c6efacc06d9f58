"""An Arrow table as a SELECT of literals, for the engines that tests can fill only through SQL."""

import pyarrow as pa


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _type(kind, types):
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    if pa.types.is_timestamp(kind):
        return types["timestamptz" if kind.tz else "timestamp"]
    names = {"int8": "tinyint", "int16": "smallint", "int32": "integer", "int64": "bigint", "float": "real"}
    names |= {"double": "double", "bool": "boolean", "date32[day]": "date", "string": "varchar", "null": "varchar"}
    return (names | {"large_string": "varchar"} | types)[str(kind)]


def _spellings(column):
    """Each value as text that casts back to it."""
    if pa.types.is_floating(column.type):
        words = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
        return [words.get(word, word) for word in column.cast(pa.string()).to_pylist()]
    spell = {"binary": bytes.hex}.get(str(column.type), "{:f}".format if pa.types.is_decimal(column.type) else str)
    return [None if value is None else spell(value) for value in column.to_pylist()]


def select_of(table, *, types, text, from_hex):
    """`types` adds the engine's own type names, `text` makes a literal, and `from_hex` names a function."""
    rows = list(zip(*map(_spellings, table.columns), strict=True)) or [[None] * table.num_columns]
    values = ", ".join(f"({', '.join('null' if cell is None else text(cell) for cell in row)})" for row in rows)
    fields = [f"c{index}" for index in range(table.num_columns)]
    casts = [
        f"{from_hex}(cast({field} as varchar))"
        if column.type == pa.binary()
        else f"cast(cast({field} as varchar) as {_type(column.type, types)})"
        for field, column in zip(fields, table.schema, strict=True)
    ]
    columns = ", ".join(f"{cast} as {quoted(name)}" for cast, name in zip(casts, table.column_names, strict=True))
    return f"select {columns} from (values {values}) as v ({', '.join(fields)}) where {table.num_rows} > 0"
