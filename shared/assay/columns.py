"""Columns, their portable types, and how a name in a rule file finds one."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

from assay.errors import RuleError, did_you_mean

Portable = Literal[
    "text", "integer", "float", "decimal", "boolean", "date", "timestamp", "timestamptz", "time", "binary", "other"
]
PORTABLE_TYPES: tuple[Portable, ...] = get_args(Portable)
NUMERIC = ("integer", "float", "decimal")
TEMPORAL = ("date", "timestamp", "timestamptz")

_SYNONYMS: dict[str, Portable] = {
    "string": "text",
    "varchar": "text",
    "int": "integer",
    "bigint": "integer",
    "double": "float",
    "numeric": "decimal",
    "bool": "boolean",
    "datetime": "timestamp",
}


@dataclass(frozen=True)
class Column:
    name: str
    type: Portable
    native: str  # as the engine spells it


def portable_type(word: object) -> Portable:
    """The portable type that a rule file means. Raises ValueError, as validators must."""
    spelt = str(word).strip().lower()
    for name in PORTABLE_TYPES:
        if name == _SYNONYMS.get(spelt, spelt):
            return name
    raise ValueError(
        f"'{word}' is not a type; use one of {', '.join(PORTABLE_TYPES)}.{did_you_mean(spelt, PORTABLE_TYPES)}"
    )


def match_name(name: str, names: Collection[str]) -> str | None:
    """The exact name, else the one name that differs only in case or surrounding space."""
    if name in names:
        return name
    alike = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    if len(alike) > 1:
        raise RuleError(f"'{name}' could mean {' or '.join(map(repr, alike))}; write it exactly.")
    return alike[0] if alike else None


def find_column(name: str, columns: Collection[Column], table: str) -> Column:
    by_name = {column.name: column for column in columns}
    found = match_name(name, by_name)
    if found is None:
        raise RuleError(f"{table} has no column '{name}'.{did_you_mean(name, by_name)}")
    return by_name[found]
