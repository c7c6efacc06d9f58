"""What every reader shares: the job in hand, how columns get their names, and quoting for DuckDB.

Readers write their SQL as text, since parameter binding makes DuckDB import pandas. Whatever comes from a user or a
file enters that text only through `identifier` and `literal`.
"""

import glob
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import duckdb
from sqlglot import exp

from assay.columns import Column, Portable
from assay.errors import SourceError, did_you_mean
from assay.sources.spec import Source

MAX_ROW_BYTES = 16 << 20


def identifier(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def literal(text: str) -> str:
    return " || chr(0) || ".join(exp.Literal.string(piece).sql("duckdb") for piece in text.split("\0"))


def path_literal(path: Path) -> str:
    """DuckDB reads every path as a glob."""
    return literal(glob.escape(str(path)))


def fold(name: str) -> str:
    return name.strip().casefold()


def refuse_duplicates(names: Iterable[str], label: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if "\0" in name:
            raise SourceError(f"{label} has a column name with a NUL character in it.")
        if fold(name) in seen:
            first = seen[fold(name)]
            clash = f"'{name}'" if first == name else f"'{first}' and '{name}', which differ only in case or space"
            raise SourceError(f"{label} has two columns named {clash}; rename one.")
        seen[fold(name)] = name


def united_names(headers: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
    """Every column of some labelled files, in order of first appearance."""
    names: dict[str, str] = {}
    for label, header in headers:
        refuse_duplicates(header, label)
        if names and header and not names.keys() & map(fold, header):
            raise SourceError(f"{label} has no column in common with {headers[0][0]}, so they are not one table.")
        for name in header:
            names.setdefault(fold(name), name)
    return list(names.values())


@dataclass
class Job:
    db: duckdb.DuckDBPyConnection
    source: Source
    name: str
    folder: Path  # for files that last as long as the read
    stored: Sequence[Column] = ()
    sensitive: Collection[str] = ()
    _serial: count = field(default_factory=count)

    def scratch_file(self) -> Path:
        return self.folder / str(next(self._serial))

    def stored_column(self, name: str) -> Column | None:
        alike = [column for column in self.stored if fold(column.name) == fold(name)]
        return next((column for column in alike if column.name == name), alike[0] if alike else None)

    def final_name(self, name: str) -> str:
        stored = self.stored_column(name)
        return stored.name if stored else name

    def declared_type(self, name: str) -> Portable | None:
        return next((kind for key, kind in self.source.types.items() if fold(key) == fold(name)), None)

    def check_declared(self, names: Collection[str], label: str) -> None:
        """A key of `types` that names no column, present or stored, is a misspelling."""
        for key in self.source.types:
            if fold(key) not in map(fold, names) and not self.stored_column(key):
                raise SourceError(
                    f"source.types names '{key}', but {label} has no such column.{did_you_mean(key, names)}"
                )

    def shown(self, column: str, value: str) -> str:
        if fold(column) in map(fold, self.sensitive):
            return "a sensitive value"
        return repr(value if len(value) <= 60 else value[:60] + "…")

    def without_null_values(self, cell: str, *also: str) -> str:
        values = ", ".join(map(literal, dict.fromkeys([*also, *self.source.null_values])))
        return f"CASE WHEN {cell} IN ({values}) THEN NULL ELSE {cell} END" if values else cell

    def create(self, kind: str, query: str) -> None:
        self.db.execute(f"CREATE OR REPLACE {kind} {identifier(self.name)} AS {query}")
