"""Reads a file for profiling, and finds the words that stand for a missing value in it."""

from pathlib import Path
from typing import Any

from sqlglot import exp

from assay.errors import SourceError
from assay.sources import Source, read_source
from assay.sql import build
from assay.warehouse import Relation
from assay.warehouse.duckdb import Engine as DuckDB

_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "-", "?")


def _read(scratch: DuckDB, path: str, name: str, markers: list[str]) -> Relation:
    read_source(scratch.connection, Source(path=path, null_values=markers), Path.cwd(), name)
    rows = scratch.find(name)
    assert rows is not None
    return rows


def _markers_in(scratch: DuckDB, rows: Relation, name: str) -> set[str]:
    value = build.cast(build.column(name), "text")
    marked = exp.In(this=value, expressions=[build.text(marker) for marker in _MARKERS])
    return {marker for (marker,) in scratch.fetch(build.select([value], rows.source, marked).distinct()).values}


def read_file(scratch: DuckDB, path: str, name: str) -> tuple[Relation, dict[str, Any]]:
    """The rows, and the `source` options they were read with.

    A word counts as missing only where it keeps a column from being numbers or dates: among text, NA may be Namibia.
    """
    rows = _read(scratch, path, name, [])
    found = {column.name: _markers_in(scratch, rows, column.name) for column in rows.columns if column.type == "text"}
    tried = sorted(set().union(*found.values()))
    if not tried:
        return rows, {}
    try:
        trial = _read(scratch, path, f"{name}_trial", tried)
        needed = sorted({word for c in trial.columns if c.type != "text" for word in found.get(c.name, ())})
        if needed and needed != tried:
            trial = _read(scratch, path, f"{name}_needed", needed)
    except SourceError:  # the column is ambiguous without them, such as 03/04/2024, and readable as text with them
        return rows, {}
    return (trial, {"null_values": needed}) if needed else (rows, {})
