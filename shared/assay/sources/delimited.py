"""CSV and TSV. Python finds the layout from the head; DuckDB reads a regular file, and Python any other."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from assay.errors import SourceError, counted
from assay.sources.context import MAX_ROW_BYTES, ReadContext
from assay.sources.direct_csv import DirectGrid, direct_query, has_marks
from assay.sources.encoding import detect_encoding, read_lines
from assay.sources.grid import Cells, Grid, Row, filled, skip_empty, spool, without_footer
from assay.sources.header import HEAD_ROWS, Header, is_comment, read_header, usual_width
from assay.sources.unpack import PlainFile

_DELIMITERS = ",;\t|"
_HEAD_LINES = 1000
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*')  # Excel's way of naming the delimiter
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d[\d. ]*,\d+\s*[%€]?\s*")
_QUOTING_OPTIONS = "if the file quotes or escapes in another way, set source.quote or source.escape"


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None
    comment: str | None = None
    spaced: bool = False  # a space follows each delimiter

    def tidy(self, line: str, *, continued: bool) -> str:
        """Readies a line for Python's reader, which would drop an escape that stands before an ordinary character."""
        if self.escape and self.escape in line:
            special = f"{self.delimiter}{self.quote or ''}{self.escape}\r\n"
            pair = rf"(?s){re.escape(self.escape)}(.?)"
            return re.sub(
                pair, lambda found: found[0] if found[1] and found[1] in special else found[0][0] + found[0], line
            )
        return _unpadded(line, self.delimiter) if self.quote == '"' and not continued else line


class _Records:
    """The rows of some lines, each with the line that it starts on. Raises csv.Error."""

    def __init__(self, lines: Iterable[str], dialect: _Dialect, skipped: int, *, strict: bool) -> None:
        self.dialect, self.comments = dialect, 0
        self.line = self.start = skipped + 1
        self._reader = csv.reader(
            self._feed(lines),
            delimiter=dialect.delimiter,
            quotechar=dialect.quote,
            quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
            escapechar=dialect.escape,
            skipinitialspace=dialect.spaced,
            strict=strict,
        )

    def _next_line(self) -> int:
        return self.line + self._reader.line_num + self.comments

    def _feed(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            continued = self.start != self._next_line()  # the line starts inside a value
            if self.dialect.comment and not continued and line.startswith(self.dialect.comment):
                self.comments += 1
                self.start += 1
            else:
                yield self.dialect.tidy(line, continued=continued)

    def __iter__(self) -> Iterator[Row]:
        for cells in self._reader:
            yield self.start, cells
            self.start = self._next_line()


def read_delimited(context: ReadContext, file: PlainFile, *, carefully: bool) -> Grid:
    """Unless `carefully`, the result may be a DirectGrid."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    source = context.source
    encoding = detect_encoding(context, file, whole=carefully)
    lines = partial(read_lines, file.path, file.label, encoding)
    skipped = (source.header_row or 1) - 1
    head = list(islice(lines(), skipped, skipped + _HEAD_LINES))
    quote = None if source.quote == "none" else source.quote
    dialect = _Dialect(source.delimiter or "", quote, source.escape, source.comment)
    if named := _SEPARATOR_LINE.fullmatch(head[0]) if head else None:
        head, skipped = head[1:], skipped + 1
    dialect = replace(
        dialect, delimiter=dialect.delimiter or (named[1] if named else _find_delimiter(context, head, dialect, file))
    )
    header = read_header(context, _head_rows(head, dialect, skipped), file.label)
    start = header.line or skipped + 1
    dialect = replace(dialect, spaced=_is_spaced(head[start - skipped - 1 :], dialect.delimiter))
    above = sum(line.startswith(dialect.comment) for line in head[: start - skipped - 1]) if dialect.comment else 0

    def rows() -> Iterator[Row]:
        records = _Records(islice(lines(), start - 1, None), dialect, start - 1, strict=True)
        yield from _checked(
            without_footer(context, file.label, _body(context, records, header, file.label)), header, file.label
        )
        if comments := above + records.comments:
            context.skip(f"{file.label}: skipped {counted(comments, 'comment line')}.")

    names, delimiter = header.names, dialect.delimiter
    decimal = {",": ".", ";": None}.get(delimiter, "plain")
    if carefully:
        query = spool(context, file.label, rows(), names)
        return Grid(file.label, names, query, rows, decimal=decimal, index=file.index, delimiter=delimiter)
    has_plain_header = header.line == 1 and not source.columns and not re.search("[\r\n]", "".join(names))
    is_plain = dialect == _Dialect(delimiter) and delimiter.isascii() and encoding == "utf-8" and not source.footer_rows
    if not (has_plain_header and is_plain) or (len(names) == 1 and has_marks(file.path)):
        return read_delimited(context, file, carefully=True)
    query = direct_query(file.path, delimiter, len(names))
    return DirectGrid(
        file.label, names, query, rows, decimal=decimal, index=file.index, path=file.path, delimiter=delimiter
    )


def _head_rows(head: list[str], dialect: _Dialect, skipped: int = 0) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):  # reported, with its line, when the rows are read
        for row in _Records(head, dialect, skipped, strict=False):
            rows += [row] if filled(row[1]) else []
            if len(rows) == HEAD_ROWS:
                break
    return rows


def _find_delimiter(context: ReadContext, head: list[str], dialect: _Dialect, file: PlainFile) -> str:
    """The one that splits the most rows alike, then the one that starts earliest. A tie is told of."""
    usual = "\t" if file.format == "tsv" else ","
    scores, guesses = {}, {}
    for delimiter in dict.fromkeys(usual + _DELIMITERS):
        rows = _head_rows(head, replace(dialect, delimiter=delimiter))
        if not rows:
            return delimiter  # the file holds nothing else
        width = usual_width(rows)
        alike = [number for number, cells in rows if len(cells) == width]
        if width > 1 and (alike[0] == rows[0][0] or len(alike) > 1):
            scores[delimiter] = (len(alike), -alike[0], delimiter == "\t", width == len(context.source.columns or ()))
            guesses[delimiter] = (delimiter != "," and _has_decimal_commas(rows), width)
        elif len(rows[0][1]) > 1:
            scores[delimiter], guesses[delimiter] = (0, 0, False, False), (False, len(rows[0][1]))
    best = max(scores, key=lambda each: (scores[each], guesses[each]), default=usual)
    if rival := next((each for each in scores if each != best and scores[each] == scores[best]), None):
        context.note(
            f"{file.label}: both {best!r} and {rival!r} could be the delimiter, and {best!r} was taken. "
            "source.delimiter says which it is."
        )
    return best


def _has_decimal_commas(rows: list[Row]) -> bool:
    return any(_DECIMAL_COMMA.fullmatch(cell or "") for _, cells in rows for cell in cells)


def _is_spaced(lines: list[str], delimiter: str) -> bool:
    """Whether a space follows every delimiter that no quote follows, in header and rows."""
    if len(lines) < 2 or f"{delimiter} " not in lines[0] or f"{delimiter} " not in lines[1]:
        return False
    unquoted = re.sub(r'"[^"]*"', " ", "".join(lines[:HEAD_ROWS]))
    return set(re.findall(rf"{re.escape(delimiter)}(?=([^\r\n]))", unquoted)) == {" "}


def _unpadded(line: str, delimiter: str) -> str:
    """Drops the spaces that people type around a quoted cell, as DuckDB does."""
    if delimiter == " " or (' "' not in line and '" ' not in line) or line.count('"') % 2:
        return line
    mark = re.escape(delimiter)
    cell = rf'(?:^|(?<={mark})) *("(?:[^"]|"")*") *(?={mark}|\r|\n|$)'
    return re.sub(cell, r"\1", line)


def _body(context: ReadContext, records: _Records, header: Header, label: str) -> Iterator[Row]:
    """The rows below the header, less the empty ones."""
    empty = 0
    try:
        for row in islice(records, header.line is not None, None):
            if _is_empty(row[1], len(header.names)):
                empty += 1
            else:
                yield row
    except csv.Error as error:
        if "expected after" in str(error):
            problem = 'text follows a closing quote. A quote inside a quoted value must be doubled ("")'
        elif "field limit" in str(error):
            problem = f"a quote is never closed, or the row is longer than {MAX_ROW_BYTES >> 20} MiB"
        else:
            problem = "a quote is never closed. The file may be cut short"
        raise SourceError(f"{label}, line {records.start}: {problem}; {_QUOTING_OPTIONS}.") from None
    skip_empty(context, label, empty)


def _is_empty(cells: Cells, width: int) -> bool:
    """In a file of one column, a pair of quotes is how a missing value is written."""
    return not (any(cell and not cell.isspace() for cell in cells) or (width == 1 and cells == [""]))


def _checked(rows: Iterable[Row], header: Header, label: str) -> Iterator[Row]:
    """Refuses ragged rows. A delimiter may end every row, but not just some."""
    width = len(header.names)
    first: Row | None = None
    trailing = False
    for number, cells in rows:
        if first is None:
            first, trailing = (number, cells), len(cells) == width + 1 and not cells[-1]
        if trailing and len(cells) == width:
            raise _ragged(label, first, header)
        if len(cells) != width + trailing or (trailing and cells[-1]):
            raise _ragged(label, (number, cells), header)
        yield number, cells[:width]


def _ragged(label: str, row: Row, header: Header) -> SourceError:
    (line, cells), width = row, len(header.names)
    if is_comment(cells):
        advice = 'If lines that start with # are comments, set source.comment: "#"'
    else:
        cause = "The row may be cut short"
        if len(cells) > width:
            cause = f"A value that holds the delimiter needs quotes; {_QUOTING_OPTIONS}"
        advice = f"{cause}. If the layout is misread, set source.delimiter, source.header_row or source.footer_rows"
    names = "the header" if header.line else "source.columns"
    return SourceError(
        f"{label}, line {line}: the row has {counted(len(cells), 'value')}, but {names} has {width}. {advice}."
    )
