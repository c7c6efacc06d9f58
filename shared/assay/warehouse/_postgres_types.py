"""Postgres's types: the portable type of each, and how DuckDB's are stored in them."""

import re

from sqlglot import exp

from assay.columns import Column, Portable
from assay.errors import QueryError
from assay.sql import build
from assay.sql.build import Sql

_PORTABLE: dict[Portable, str] = {
    "text": r"text|character.*|uuid|name|citext",
    "integer": r"smallint|integer|bigint",
    "float": r"real|double precision",
    "decimal": r"numeric(\(.*\))?",
    "boolean": r"boolean",
    "date": r"date",
    "timestamp": r"timestamp(\(\d\))? without time zone",
    "timestamptz": r"timestamp(\(\d\))? with time zone",
    "time": r"time(\(\d\))? without time zone",
    "binary": r"bytea",
}
_STORED = {"integer": "bigint", "float": "double precision", "decimal": "numeric", "binary": "bytea", "other": "jsonb"}
_STORED_BY_NATIVE = {"FLOAT": "real", "INTERVAL": "interval"} | dict.fromkeys(
    ("HUGEINT", "UHUGEINT", "UBIGINT", "BIGNUM"), "numeric"
)


def portable(base: str, enum: bool) -> Portable:
    if base.endswith("]"):
        return "other"
    return "text" if enum else next((kind for kind, names in _PORTABLE.items() if re.fullmatch(names, base)), "other")


def as_stored(column: Column) -> Column:
    if len(column.name.encode()) > 63:
        raise QueryError(f"The column name '{column.name}' is longer than the 63 bytes that Postgres keeps.")
    native = _STORED_BY_NATIVE.get(column.native) or _STORED.get(column.type, column.type)
    return Column(column.name, column.type, native)


def as_text(column: Column, stored: Column) -> Sql:
    """A DuckDB value, spelt so that Postgres reads it."""
    value = build.column(column.name)
    if stored.native == "bytea":
        return exp.DPipe(this=build.text("\\x"), expression=build.call("hex", value))
    return build.call("to_json", value) if stored.native == "jsonb" else value
