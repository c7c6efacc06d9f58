"""JSON Lines and JSON arrays, parsed so that every number keeps the digits it was written with."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from assay.errors import SourceError, counted, did_you_mean
from assay.sources.context import POINT, ReadContext, fold, refuse_too_wide
from assay.sources.encoding import detect_encoding, read_lines
from assay.sources.grid import LIKE_A_CODE, Grid, Row, spool
from assay.sources.header import column_names, repeats_columns
from assay.sources.unpack import PlainFile

_SPACE = re.compile(r"\s*")


class _Number(str):
    """A JSON number, as written."""


class _RepeatedKey(ValueError):
    pass


class _Invalid(Exception):
    """A line and what is wrong there."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise _RepeatedKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_Number, parse_int=_Number, parse_constant=_Number)


def read_json(context: ReadContext, file: PlainFile) -> Grid:
    table = _Table(context, file)
    query = spool(context, file.label, table.rows(), table.names)
    if not table.names and next(table.rows(), None):
        raise SourceError(f"{file.label} has no columns: all of its objects are empty.")
    return Grid(
        file.label,
        table.names,
        query,
        table.rows,
        "record" if context.source.records else "line",
        empty_is_missing=False,
        index=file.index,
        has_numbers=True,
        quoted=[name for at, name in enumerate(table.names) if at not in table.unquoted],
        codes=[table.names[at] for at in table.codes],
    )


class _Table:
    """The columns of a file's objects, which are learnt as its rows are read."""

    def __init__(self, context: ReadContext, file: PlainFile) -> None:
        self.context, self.source, self.file = context, context.source, file
        self.encoding = detect_encoding(context, file, whole=True)
        self.names: list[str] = []
        self.unquoted: set[int] = set()
        self.codes: set[int] = set()
        self._positions: dict[str, int] = {}
        self._folded: dict[str, int] = {}

    def rows(self) -> Iterator[Row]:
        try:
            records = self._records()
            if first := next(records, None):
                read = self._array_rows if isinstance(first[1], list) else self._object_rows
                yield from read(chain([first], records))
        except _Invalid as invalid:
            line, error = invalid.args
            raise SourceError(f"{self.file.label}, line {line}: {self._problem(error)}.") from None

    def _problem(self, error: Exception | str) -> str:
        if isinstance(error, json.JSONDecodeError):
            problem = f"not valid JSON at character {error.colno} ({error.msg.removesuffix(' at')})"
            mark = re.match("#|//", error.doc[error.pos : error.pos + 2])
            return problem + (
                f'. To skip lines that start with {mark[0]}, set source.comment: "{mark[0]}"' if mark else ""
            )
        if isinstance(error, _RepeatedKey):
            return f"an object has {'a key' if self.context.sensitive else f'the key {str(error)!r}'} twice"
        return error if isinstance(error, str) else "the JSON is nested too deeply"

    def _object_rows(self, records: Iterable[tuple[int, Any]]) -> Iterator[Row]:
        for line, record in records:
            if not isinstance(record, dict):
                raise _Invalid(line, "a row must be a JSON object, with a key per column")
            if not record.keys() <= self._positions.keys():
                self._learn(record)
            cells = self._cells(zip(map(self._positions.__getitem__, record), record.values(), strict=True), line)
            if len(cells) < len(record):
                raise _Invalid(line, "two keys differ only in case or space; rename one")
            yield line, [cells.get(at) for at in range(len(self.names))]

    def _array_rows(self, records: Iterator[tuple[int, Any]]) -> Iterator[Row]:
        label, header_row = self.file.label, self.source.header_row
        if header_row:
            line, header = next(islice(records, header_row - 1, None), (0, None))
            if not isinstance(header, list):
                raise SourceError(f"{label}: source.header_row is {header_row}, but that row is missing or no array.")
            names = [name if name is None or isinstance(name, str) else _dump(name) for name in header]
            self.names[:] = column_names(self.context, names, label)
            if header_row > 1:
                self.context.skip(f"{label}: skipped {counted(header_row - 1, 'row')} above source.header_row.")
        elif self.source.columns:
            self.names[:] = self.source.columns
            line, first = next(records)
            if not repeats_columns(
                self.context, [each if type(each) is str else None for each in first], f"{label}, line {line}"
            ):
                records = chain([(line, first)], records)
        else:
            raise SourceError(
                f"{label} has arrays for rows. Set source.header_row: 1 if the first holds the column names, "
                "or list the names in source.columns."
            )
        refuse_too_wide(len(self.names), label)
        for line, record in records:
            if not isinstance(record, list) or len(record) != len(self.names):
                raise _Invalid(line, f"a row must be an array of {counted(len(self.names), 'value')}, one per column")
            yield line, list(self._cells(enumerate(record), line).values())

    def _cells(self, values: Iterable[tuple[int, Any]], line: int) -> dict[int, str | None]:
        cells = {}
        for at, value in values:
            if type(value) is str:
                if value[-1:].isdigit() and LIKE_A_CODE.fullmatch(value):
                    self.codes.add(at)
            elif value is not None:
                self.unquoted.add(at)
                value = _cell(value, line)
            cells[at] = value
        return cells

    def _learn(self, keys: Iterable[str]) -> None:
        for key in keys:
            if fold(key) not in self._folded:
                self._folded[fold(key)] = len(self.names)
                self.names.append(key.strip().encode(errors="backslashreplace").decode())
            self._positions[key] = self._folded[fold(key)]
        refuse_too_wide(len(self.names), self.file.label)

    def _lines(self) -> Iterator[str]:
        """With each comment left empty, so that lines keep their numbers."""
        comments = 0
        for line in read_lines(self.file.path, self.file.label, self.encoding):
            is_comment = self.source.comment is not None and line.lstrip().startswith(self.source.comment)
            comments += is_comment
            yield "\n" if is_comment else line
        if comments:
            self.context.skip(f"{self.file.label}: skipped {counted(comments, 'comment line')}.")

    def _records(self) -> Iterator[tuple[int, Any]]:
        label = self.file.label
        lines = enumerate(self._lines(), 1)
        filled = ((number, line) for number, line in lines if line.strip())
        number, first = next(filled, (0, ""))
        if not first:
            raise SourceError(f"{label} is empty: it has no rows.")
        if self.source.records is None and _is_whole_row(first):
            found = _line_values(chain([(number, first)], filled))
        else:
            text = "".join(line.rstrip("\r\n") + "\n" for line in chain([first], (line for _, line in lines)))
            found = _Document(text, number).values()
        return self._unwrapped(found)

    def _unwrapped(self, found: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        """The rows under `records`. Without it, a lone object that wraps rows is refused, not read as one row."""
        label, key = self.file.label, self.source.records
        if key is not None:
            yield from enumerate((row for _, value in found for row in _wrapped_rows(value, key, label)), 1)
            return
        first, second = next(found, None), next(found, None)
        if first and not second and self.file.format == "json" and isinstance(first[1], dict):
            self._refuse_wrapper(first[1])
        yield from chain(filter(None, (first, second)), found)

    def _refuse_wrapper(self, record: dict[str, Any]) -> None:
        opening = next(line for line in self._lines() if line.strip())
        if not opening.lstrip().startswith("{"):
            return
        for key, value in record.items():
            if isinstance(value, list) and all(isinstance(row, dict | list) for row in value):
                key = "KEY" if self.context.sensitive else key
                raise SourceError(
                    f"{self.file.label} is one object with an array under '{key}'. Set source.records to {key} "
                    "if those are the rows, or source.format to jsonl if the object is one row."
                )
        if shape := _table_shape(record):
            raise SourceError(
                f"{self.file.label} is one object {shape}. Write it as an array with an object for each row, as "
                'pandas does with orient="records", or set source.format to jsonl if the object is one row.'
            )


def _table_shape(record: dict[str, Any]) -> str | None:
    """How an object seems to hold a whole table, if it does."""
    kinds = set(map(type, record.values()))
    if kinds == {list}:
        return "whose values are all arrays, as if each were a column"
    if kinds == {dict}:
        return "whose values are all objects, as if each were a row or a column"
    inner = (each for value in record.values() if isinstance(value, dict) for each in value.values())
    if any(isinstance(each, list) and set(map(type, each)) == {dict} for each in inner):
        return "with an array of objects further inside, where source.records does not reach"
    return None


def _wrapped_rows(value: Any, key: str, label: str) -> list[Any]:
    keys = value if isinstance(value, dict) else {}
    if not isinstance(keys.get(key), list):
        hint = did_you_mean(key, keys.keys() - {key})
        raise SourceError(f"{label} has no array under '{key}', which source.records names.{hint}")
    return keys[key]


def _cell(value: Any, line: int) -> str:
    if isinstance(value, _Number):
        return value.replace(".", POINT)
    try:
        return _dump(value)
    except RecursionError as error:
        raise _Invalid(line, error) from None


def _is_whole_row(line: str) -> bool:
    """An object, or an array of values, which is all on the line."""
    if not re.match(r"\s*(?:{|\[\s*[^\s\[\]{])", line):
        return False
    try:
        _DECODER.decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def _line_values(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        try:
            yield number, _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            raise _Invalid(number, error) from None


class _Document:
    """A text of JSON values, read one value, or one item of a top-level array, at a time."""

    def __init__(self, text: str, line: int) -> None:
        self.text, self.line, self.at = text, line, 0

    def values(self) -> Iterator[tuple[int, Any]]:
        while self._peek():
            if not self._take("["):
                yield self._value()
                continue
            if self._peek() != "]":
                yield self._value()
                while self._take(","):
                    yield self._value()
            if not self._take("]"):
                problem = "a comma or ] is missing" if self._peek() else "the array is never closed, or is cut short"
                raise _Invalid(self.line, f"not valid JSON: {problem}")

    def _advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, min(to, len(self.text) - 1))
        self.at = to

    def _peek(self) -> str:
        space = _SPACE.match(self.text, self.at)
        self._advance(space.end() if space else self.at)
        return self.text[self.at : self.at + 1]

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self.at += found
        return found

    def _value(self) -> tuple[int, Any]:
        self._peek()
        line = self.line
        try:
            value, end = _DECODER.raw_decode(self.text, self.at)
        except (ValueError, RecursionError) as error:
            self._advance(getattr(error, "pos", self.at))
            raise _Invalid(self.line, error) from None
        self._advance(end)
        return line, value


def _dump(value: Any) -> str:
    if isinstance(value, _Number):
        return value
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dump(key)}:{_dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dump, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
