"""JSON Lines and JSON arrays, parsed so that every number keeps the digits it was written with."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from assay.errors import SourceError, did_you_mean
from assay.sources.encoding import detect_encoding, read_lines
from assay.sources.grid import Grid, Row, spool
from assay.sources.job import Job, fold
from assay.sources.unpack import PlainFile

_SPACE = re.compile(r"\s*")


class _Number(str):
    """A JSON number, as written."""


class _RepeatedKey(ValueError):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise _RepeatedKey(next(key for key in keys if keys.count(key) > 1))
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_Number, parse_int=_Number, parse_constant=_Number)


def read_json(job: Job, file: PlainFile) -> Grid:
    table = _Table(job, file)
    query = spool(job, file.label, table.rows(), table.names)
    if not table.names and next(table.rows(), None):
        raise SourceError(f"{file.label} has no columns: all of its objects are empty.")
    quoted = [name for at, name in enumerate(table.names) if at not in table.unquoted]
    unit = "record" if job.source.records else "line"
    return Grid(file.label, table.names, query, table.rows, unit=unit, empty_is_missing=False, quoted=quoted)


class _Table:
    """The columns of a file's objects, which are learnt as its rows are read."""

    def __init__(self, job: Job, file: PlainFile) -> None:
        self.source, self.file = job.source, file
        self.encoding = detect_encoding(file.path, file.label, job.source.encoding, whole=True)
        self.names: list[str] = []
        self.unquoted: set[int] = set()
        self._positions: dict[str, int] = {}
        self._folded: dict[str, int] = {}

    def rows(self) -> Iterator[Row]:
        for line, record in self._records():
            if not isinstance(record, dict):
                raise SourceError(
                    f"{self.file.label}, line {line}: a row must be a JSON object, with a key per column."
                )
            if not record.keys() <= self._positions.keys():
                self._learn(record)
            cells: dict[int, str | None] = {}
            for key, value in record.items():
                at = self._positions[key]
                if value is not None and type(value) is not str:
                    self.unquoted.add(at)
                    value = self._cell(value, line)
                cells[at] = value
            if len(cells) < len(record):
                raise SourceError(f"{self.file.label}, line {line}: two keys differ only in case or space; rename one.")
            yield line, [cells.get(at) for at in range(len(self.names))]

    def _learn(self, keys: Iterable[str]) -> None:
        for key in keys:
            if fold(key) not in self._folded:
                self._folded[fold(key)] = len(self.names)
                self.names.append(key.strip().encode(errors="backslashreplace").decode())
            self._positions[key] = self._folded[fold(key)]

    def _cell(self, value: Any, line: int) -> str:
        if isinstance(value, _Number):
            return value.replace(".", self.source.decimal or ".")
        try:
            return _dump(value)
        except RecursionError:
            raise SourceError(f"{self.file.label}, line {line}: the JSON is nested too deeply.") from None

    def _records(self) -> Iterator[tuple[int, Any]]:
        label = self.file.label
        lines = enumerate(read_lines(self.file.path, label, self.encoding), 1)
        filled = ((number, line) for number, line in lines if line.strip())
        number, first = next(filled, (0, ""))
        if not first:
            raise SourceError(f"{label} is empty: it has no rows.")
        if self.source.records is None and _is_whole_object(first):
            found = _line_values(chain([(number, first)], filled), label)
        else:
            text = "".join(line.rstrip("\r\n") + "\n" for line in chain([first], (line for _, line in lines)))
            found = _Document(text, label, number).values()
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
        opening = next(line for line in read_lines(self.file.path, self.file.label, self.encoding) if line.strip())
        for key, value in record.items() if opening.lstrip().startswith("{") else ():
            if isinstance(value, list) and all(isinstance(row, dict) for row in value):
                raise SourceError(
                    f"{self.file.label} is one object with an array under '{key}'. Set source.records to {key} "
                    "if those are the rows, or source.format to jsonl if the object is one row."
                )


def _wrapped_rows(value: Any, key: str, label: str) -> list[Any]:
    keys = value if isinstance(value, dict) else {}
    if not isinstance(keys.get(key), list):
        hint = did_you_mean(key, keys.keys() - {key})
        raise SourceError(f"{label} has no array under '{key}', which source.records names.{hint}")
    return keys[key]


def _is_whole_object(line: str) -> bool:
    if not line.lstrip().startswith("{"):
        return False
    try:
        _DECODER.decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def _line_values(lines: Iterable[tuple[int, str]], label: str) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        try:
            yield number, _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            raise _invalid(label, number, error) from None


def _invalid(label: str, line: int, error: Exception) -> SourceError:
    if isinstance(error, json.JSONDecodeError):
        problem = f"not valid JSON at character {error.colno} ({error.msg.removesuffix(' at')})"
    elif isinstance(error, _RepeatedKey):
        problem = f"an object has the key '{error}' twice"
    else:
        problem = "the JSON is nested too deeply"
    return SourceError(f"{label}, line {line}: {problem}.")


class _Document:
    """A text of JSON values, read one value, or one item of a top-level array, at a time."""

    def __init__(self, text: str, label: str, line: int) -> None:
        self.text, self.label, self.line, self.at = text, label, line, 0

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
                raise SourceError(f"{self.label}, line {self.line}: not valid JSON: {problem}.")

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
            raise _invalid(self.label, self.line, error) from None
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
