"""A table's newest partitions as a grid: months of days, years of months, or days of hours."""

import re
from calendar import month_abbr, monthrange
from collections import Counter
from dataclasses import dataclass

ROWS = 13
MOST_PARTITIONS = ROWS * 31

_SHAPES = {
    "month": re.compile(r"(\d{4})-(0[1-9]|1[0-2])"),
    "day": re.compile(r"(\d{4}-(?:0[1-9]|1[0-2]))-(\d\d)"),
    "hour": re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d):\d\dZ"),
}


@dataclass(frozen=True)
class Cell:
    partition: str
    state: str
    detail: str


@dataclass(frozen=True)
class Calendar:
    columns: list[str]
    rows: dict[str, list[Cell | None]]  # None where the ledger has no attempt
    counts: dict[str, int]  # by state


def lay_out(cells: list[Cell]) -> Calendar | None:
    cells = sorted(cells, key=lambda cell: cell.partition)
    every = next((name for name, shape in _SHAPES.items() if cells and shape.fullmatch(cells[-1].partition)), None)
    if every is None:
        return None
    placed: dict[str, dict[int, Cell]] = {}
    for cell in cells:
        if match := _SHAPES[every].fullmatch(cell.partition):
            placed.setdefault(match[1], {})[int(match[2])] = cell
    rows = {row: [placed[row].get(column) for column in _columns(every, row)] for row in list(placed)[-ROWS:]}
    headings = list(month_abbr)[1:] if every == "month" else [str(column) for column in _columns(every, "2000-01")]
    return Calendar(headings, rows, Counter(cell.state for row in rows.values() for cell in row if cell))


def _columns(every: str, row: str) -> range:
    if every == "day":
        return range(1, monthrange(*map(int, row.split("-")))[1] + 1)
    return range(1, 13) if every == "month" else range(24)
