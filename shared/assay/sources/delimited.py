"""CSV and TSV. Python finds the layout from the head; DuckDB reads a regular file, and Python any other."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from assay.errors import SourceError
from assay.sources.encoding import detect_encoding, read_lines
from assay.sources.files import CHUNK
from assay.sources.grid import (
    HEAD_ROWS,
    Cells,
    Grid,
    Row,
    filled,
    find_header,
    header_names,
    spool,
    usual_width,
    without_footer,
)
from assay.sources.job import MAX_ROW_BYTES, Job, literal, path_literal
from assay.sources.unpack import PlainFile

_DELIMITERS = ",;\t|"
_HEAD_LINES = 1000
_NOT_SPACE = r"[^\t-\r\x1c-\x1f\x85\pZ]"  # in RE2, what str.isspace leaves
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*')  # Excel's way of naming the delimiter


def read_delimited(job: Job, file: PlainFile, *, carefully: bool) -> Grid:
    """Unless `carefully`, the grid's query may raise a DuckDB error on anything irregular past the head."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    source = job.source
    encoding = detect_encoding(file.path, file.label, source.encoding, whole=carefully)
    lines = partial(read_lines, file.path, file.label, encoding)
    skipped = (source.header_row or 1) - 1
    head = list(islice(lines(), skipped, skipped + _HEAD_LINES))
    named = _SEPARATOR_LINE.fullmatch(head[0]) if head else None
    if named:
        head[0] = "\n"
    delimiter = source.delimiter or (named[1] if named else _find_delimiter(head, file))
    start, cells = find_header(_head_rows(head, delimiter, skipped), file.label, source.header_row)
    names = header_names(cells)

    spaced = _is_spaced(head[start - skipped - 1 :], delimiter)

    def rows() -> Iterator[Row]:
        records = _records(islice(lines(), start - 1, None), delimiter, start - 1, file.label, spaced=spaced)
        body = (row for row in islice(records, 1, None) if not _is_empty(row[1], len(names)))
        return _checked(without_footer(body, source.footer_rows), len(names), file.label)

    has_plain_header = start == 1 and not re.search("[\r\n]", "".join(names))
    is_regular = has_plain_header and encoding == "utf-8" and delimiter.isascii() and not (spaced or source.footer_rows)
    if carefully:
        query = spool(job, file.label, rows(), names)
    elif is_regular and (len(names) > 1 or not _has_marks(file)):
        query = _direct_query(file, delimiter, len(names))
    else:
        return read_delimited(job, file, carefully=True)
    return Grid(file.label, names, query, rows, decimal={",": ".", ";": None}.get(delimiter, "plain"))


def _has_marks(file: PlainFile) -> bool:
    """In a file of one column, DuckDB takes a pair of quotes for an empty line, and an end-of-file mark for a row."""
    with file.path.open("rb") as stream:
        return any(b'"' in chunk or b"\x1a" in chunk for chunk in iter(partial(stream.read, CHUNK), b""))


def _direct_query(file: PlainFile, delimiter: str, width: int) -> str:
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
    has_content = " OR ".join(f"regexp_matches(c{index}, '{_NOT_SPACE}')" for index in range(width))
    # DuckDB forgives surplus cells that equal its null string, so it gets one that no cell can equal.
    return (
        f"SELECT * FROM read_csv({path_literal(file.path)}, auto_detect = false, header = true, "
        f"columns = {{{columns}}}, delim = {literal(delimiter)}, quote = '\"', escape = '\"', strict_mode = true, "
        "nullstr = chr(10), allow_quoted_nulls = false, compression = 'none', hive_partitioning = false) "
        f"WHERE CASE WHEN ascii(c0) BETWEEN 33 AND 126 THEN true ELSE {has_content} END"
    )


def _head_rows(head: list[str], delimiter: str, skipped: int = 0) -> list[Row]:
    rows: list[Row] = []
    reader = csv.reader(map(partial(_unpadded, delimiter=delimiter), head), delimiter=delimiter)
    start = skipped + 1
    with suppress(csv.Error):  # reported, with its line, when the rows are read
        for cells in islice(reader, HEAD_ROWS):
            if filled(cells):
                rows.append((start, cells))
            start = skipped + reader.line_num + 1
    return rows


def _find_delimiter(head: list[str], file: PlainFile) -> str:
    """The one that splits the most rows alike; then the one that starts earliest, then the one that splits most."""
    usual = "\t" if file.format == "tsv" else ","
    scores = {}
    for delimiter in dict.fromkeys(usual + _DELIMITERS):
        rows = _head_rows(head, delimiter)
        if not rows:
            return delimiter  # the file holds nothing else
        width = usual_width(rows)
        alike = [number for number, cells in rows if len(cells) == width]
        if width > 1 and (alike[0] == rows[0][0] or len(alike) > 1):
            scores[delimiter] = (len(alike), -alike[0], delimiter == "\t", width)
        elif len(rows[0][1]) > 1:
            scores[delimiter] = (0, 0, False, len(rows[0][1]))
    return max(scores, key=scores.__getitem__, default=usual)


def _is_spaced(lines: list[str], delimiter: str) -> bool:
    """Whether a space follows every delimiter that no quote follows, in header and rows."""
    unquoted = re.sub(r'"[^"]*"', " ", "".join(lines[:HEAD_ROWS]))
    followers = re.findall(rf"{re.escape(delimiter)}(?=([^\r\n]))", unquoted)
    return len(lines) > 1 and f"{delimiter} " in lines[0] and f"{delimiter} " in lines[1] and set(followers) == {" "}


def _unpadded(line: str, delimiter: str) -> str:
    """Drops the spaces that people type around a quoted cell, as DuckDB does."""
    if delimiter == " " or (' "' not in line and '" ' not in line) or line.count('"') % 2:
        return line
    mark = re.escape(delimiter)
    cell = rf'(?:^|(?<={mark})) *("(?:[^"]|"")*") *(?={mark}|\r|\n|$)'
    return re.sub(cell, r"\1", line)


def _records(lines: Iterable[str], delimiter: str, skipped: int, label: str, *, spaced: bool) -> Iterator[Row]:
    reader = csv.reader(
        map(partial(_unpadded, delimiter=delimiter), lines), delimiter=delimiter, skipinitialspace=spaced, strict=True
    )
    start = skipped + 1
    try:
        for cells in reader:
            yield start, cells
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        if "expected after" in str(error):
            problem = 'text follows a closing quote. A quote inside a quoted value must be doubled ("")'
        elif "field limit" in str(error):
            problem = f"a quote is never closed, or the row is longer than {MAX_ROW_BYTES >> 20} MiB"
        else:
            problem = "a quote is never closed. The file may be cut short"
        raise SourceError(f"{label}, line {start}: {problem}.") from None


def _is_empty(cells: Cells, width: int) -> bool:
    """In a file of one column, a pair of quotes is how a missing value is written."""
    return not (any(cell and not cell.isspace() for cell in cells) or (width == 1 and cells == [""]))


def _checked(records: Iterable[Row], width: int, label: str) -> Iterator[Row]:
    """Refuses ragged rows. A delimiter may end every row, but not just some."""
    trailing: int | None = None
    first = 0
    for number, cells in records:
        if trailing is None:
            first, trailing = number, int(len(cells) == width + 1 and not cells[-1])
        if trailing and len(cells) == width:
            raise _ragged(label, first, width + 1, width)
        if len(cells) != width + trailing or (trailing and cells[-1]):
            raise _ragged(label, number, len(cells), width)
        yield number, cells[:width]


def _ragged(label: str, line: int, found: int, width: int) -> SourceError:
    cause = "A value that holds the delimiter needs quotes" if found > width else "The row may be cut short"
    return SourceError(
        f"{label}, line {line}: the row has {found} value{'s' * (found != 1)}, but the header has {width}. {cause}; "
        "if the layout is misread, set source.delimiter, source.header_row or source.footer_rows."
    )
