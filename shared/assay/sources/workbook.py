"""One sheet of an Excel workbook, with each cell spelt as a clean CSV file would spell it."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from functools import partial
from itertools import chain, islice
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EmptyCell

from assay.errors import SourceError, did_you_mean
from assay.sources.grid import HEAD_ROWS, Grid, Row, filled, find_header, header_names, spool, without_footer
from assay.sources.job import Job
from assay.sources.spec import Source
from assay.sources.unpack import PlainFile

_CODE_FORMAT = re.compile("0{2,}")  # how Excel shows 501 as 00501


def read_workbook(job: Job, file: PlainFile) -> Grid:
    with _opened(file, formulas=False) as book:
        title = _choose_sheet(book, file.label, job.source.sheet)
        label = f"{file.label}, sheet '{title}'"
        blanks: set[str] = set()
        rows = _rows(book[title], job.source, blanks)
        head = list(islice(rows, HEAD_ROWS))
        width = max((len(cells) for _, cells in head), default=0)
        padded: list[Row] = [(number, [*cells, *[None] * (width - len(cells))]) for number, cells in head]
        start, header = find_header(padded, label, job.source.header_row, unit="row")
        names = header_names(header)
        body = (row for row in chain(head, rows) if row[0] > start)
        query = spool(job, label, _widening(without_footer(body, job.source.footer_rows), names), names)
    if blanks:
        _refuse_uncalculated(file, title, label, blanks)
    return Grid(label, names, query, partial(_reread, file, title, job.source, start), unit="row")


@contextmanager
def _opened(file: PlainFile, *, formulas: bool) -> Iterator[Any]:
    with file.path.open("rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read
        try:
            yield openpyxl.load_workbook(stream, read_only=True, data_only=not formulas, keep_links=False)
        except SourceError:
            raise
        except Exception as error:  # openpyxl lets the errors of zip, XML and its own models through
            raise SourceError(
                f"{file.label} is not an xlsx workbook, or is damaged ({type(error).__name__})."
            ) from None


def _choose_sheet(book: Any, label: str, wanted: str | None) -> str:
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        for title in titles:
            if title.strip().casefold() == wanted.strip().casefold():
                return title
        raise SourceError(f"{label} has no sheet '{wanted}', only {', '.join(titles)}.{did_you_mean(wanted, titles)}")
    visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    widths = {sheet.title: _width(sheet) for sheet in visible}
    # A sheet of notes, in one column, is passed over for a table.
    used = [title for title in widths if widths[title] > 1] or [title for title in widths if widths[title]]
    if len(used) > 1:
        raise SourceError(f"{label} has several sheets ({', '.join(used)}); choose one with source.sheet.")
    return (used or titles)[0]


def _width(sheet: Any) -> int:
    return max((filled(cells) for _, cells in islice(_rows(sheet, Source(), set()), HEAD_ROWS)), default=0)


def _rows(sheet: Any, source: Source, blanks: set[str]) -> Iterator[Row]:
    """Non-empty rows. Cells that are written but have no value are added to `blanks`: they may be formulas."""
    sheet.reset_dimensions()  # some programs state too small a range, and the rest would be lost
    first = source.header_row or 1
    for number, row in enumerate(sheet.iter_rows(min_row=first), first):
        cells = [_text(cell, source.decimal or ".") for cell in row]
        if None in cells:
            written = (cell for cell in row if cell.value is None and not isinstance(cell, EmptyCell))
            blanks.update(cell.coordinate for cell in written if cell.data_type == "n")
        while cells and cells[-1] is None:
            cells.pop()
        if filled(cells):
            yield number, cells


def _reread(file: PlainFile, title: str, source: Source, start: int) -> Iterator[Row]:
    with _opened(file, formulas=False) as book:
        yield from (row for row in _rows(book[title], source, set()) if row[0] > start)


def _widening(rows: Iterable[Row], names: list[str]) -> Iterator[Row]:
    for number, cells in rows:
        names.extend([""] * (len(cells) - len(names)))
        yield number, cells


def _text(cell: Any, decimal: str) -> str | None:
    value = cell.value
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        if not float(value).is_integer() or abs(value) >= 1e19:
            return repr(value).replace(".", decimal)
        return str(int(value)).zfill(len(cell.number_format) if _CODE_FORMAT.fullmatch(cell.number_format) else 0)
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return value.date().isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value < timedelta())}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _refuse_uncalculated(file: PlainFile, title: str, label: str, blanks: set[str]) -> None:
    with _opened(file, formulas=True) as book:
        book[title].reset_dimensions()
        for cell in chain.from_iterable(book[title].iter_rows()):
            if cell.data_type == "f" and cell.coordinate in blanks:
                raise SourceError(
                    f"{label}, cell {cell.coordinate}: the formula has no saved result. "
                    "Open the workbook in a spreadsheet program and save it again."
                )
