"""A text file as a grid of untyped cells that DuckDB can query, and finding the header of such a grid."""

import json
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from assay.errors import SourceError
from assay.sources.job import MAX_ROW_BYTES, Job, path_literal

Cells = Sequence[str | None]
Row = tuple[int, Cells]  # with the line or row that it starts on

HEAD_ROWS = 200
_MISSING_WORDS = ("na", "n/a", "nan", "null", "none", "unknown")
_NUMBER_OR_DATE = re.compile(r"\s*[-+]?\d[\d.,:/ T-]*")


@dataclass
class Grid:
    label: str
    names: list[str]  # "" for a column without a name
    query: str  # gives text columns c0, c1, ...
    rows: Callable[[], Iterator[Row]]  # the same rows, slowly, to say where a value is
    unit: str = "line"
    decimal: str | None = "."  # the mark that the format implies; "plain" implies it for 1.234 but not for 1,234
    empty_is_missing: bool = True
    quoted: Collection[str] = ()  # columns that the format itself says are not numbers or booleans

    def place(self, index: int, value: str) -> str:
        for number, cells in self.rows():
            if index < len(cells) and (cells[index] or "").strip() == value.strip():
                return f"{self.label}, {self.unit} {number}"
        return self.label


def spool(job: Job, label: str, rows: Iterable[Row], names: Sequence[str]) -> str:
    """Hands rows that Python parsed to DuckDB, and returns a grid's query. `names` may grow as rows are read."""
    path = job.scratch_file()
    encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
    with path.open("wb") as stream:
        for number, cells in rows:
            try:
                line = encode(cells).encode()
            except UnicodeEncodeError:
                raise SourceError(f"{label}, line {number}: a value holds half of a Unicode character.") from None
            if len(line) >= MAX_ROW_BYTES:
                raise SourceError(f"{label}, line {number}: the row is longer than {MAX_ROW_BYTES >> 20} MiB.")
            stream.write(line + b"\n")
    columns = ", ".join(f"cells[{index + 1}] AS c{index}" for index in range(len(names) or 1))
    return (
        f"SELECT {columns} FROM read_json({path_literal(path)}, format = 'newline_delimited', records = false, "
        "columns = {cells: 'VARCHAR[]'}, hive_partitioning = false)"
    )


def without_footer(rows: Iterable[Row], count: int) -> Iterator[Row]:
    held: deque[Row] = deque()
    for row in rows:
        held.append(row)
        if len(held) > count:
            yield held.popleft()


def filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell and not cell.isspace())


def header_names(cells: Cells) -> list[str]:
    return [(cell or "").strip() for cell in cells]


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells, from the first row with more than one."""
    first = next((index for index, (_, cells) in enumerate(rows) if len(cells) > 1), 0)
    return Counter(len(cells) for _, cells in rows[first:]).most_common(1)[0][0]


def find_header(head: Sequence[Row], label: str, header_row: int | None, unit: str = "line") -> Row:
    """The header among a file's first non-empty rows: the first row that is not a title."""
    if header_row is not None:
        if not head or head[0][0] != header_row:
            raise SourceError(f"{label}: source.header_row is {header_row}, but that row is empty.")
        return head[0]
    if not head:
        raise SourceError(f"{label} is empty: it has no header and no rows.")
    width = usual_width(head)
    fullest = max(filled(cells) for _, cells in head if len(cells) == width)
    at = next(at for at, (_, cells) in enumerate(head) if not _is_title(cells, width, fullest))
    if at == 0:
        return head[1] if _has_full_width_title(head) else head[0]
    (above, title), (number, candidate) = head[at - 1], head[at]
    if _has_figures(candidate):
        if filled(title) > 1:  # a header that is shorter than its rows
            return head[at - 1]
    elif number > above + 1 or _is_phrase(title) or any(_has_figures(cells) for _, cells in head[at + 1 :]):
        return head[at]
    raise SourceError(
        f"{label}: cannot tell whether the column names are on {unit} {above} or {number}. "
        "Set source.header_row, and source.delimiter if the file has one column with delimiters in its values."
    )


def _has_figures(cells: Cells) -> bool:
    return any(_NUMBER_OR_DATE.fullmatch(cell or "") for cell in cells)


def _is_phrase(cells: Cells) -> bool:
    return any(" " in (cell or "") for cell in cells)


def _has_full_width_title(head: Sequence[Row]) -> bool:
    """Words, an empty row, names, then figures: over a narrow table, a title can have as many cells as the header."""
    if len(head) < 3 or len(head[0][1]) > 3 or head[1][0] == head[0][0] + 1 or not _is_phrase(head[0][1]):
        return False
    names = header_names(head[1][1])
    are_names = all(name[:1].isalpha() and name.casefold() not in _MISSING_WORDS for name in names)
    return are_names and all(_has_figures(cells) for _, cells in head[2:])


def _is_title(cells: Cells, width: int, fullest: int) -> bool:
    """A title is shorter than the table's rows, or padded to their width by a spreadsheet."""
    if len(cells) != width:
        return filled(cells) < fullest or (cells[0] or "").startswith("#")
    return filled(cells) <= min(fullest / 2, 3) and not filled(cells[-1:])
