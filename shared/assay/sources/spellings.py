"""How text spells each type: a pattern that Python and DuckDB read alike, and the SQL that converts it."""

import re
from dataclasses import dataclass, replace
from functools import cache, cached_property

from assay.columns import Portable
from assay.sources.job import literal
from assay.sources.spec import DATE_CODES

DUCKDB_TYPES: dict[Portable, str] = {
    "text": "VARCHAR",
    "integer": "BIGINT",
    "float": "DOUBLE",
    "decimal": "DECIMAL(38, 9)",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "time": "TIME",
    "binary": "BLOB",
    "other": "VARCHAR",
}
CELL = "\x01"  # stands for the cell in a conversion
SPACE = " \t\r\n\u00a0"
_WIDE, _NARROW = "０１２３４５６７８９．，－＋／：−", "0123456789.,-+/:-"
_TO_NARROW = str.maketrans(_WIDE, _NARROW)
RIVALS = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}


@dataclass(frozen=True)
class Spelling:
    type: Portable
    pattern: str | None  # None fits anything
    conversion: str  # gives NULL for a value that only looks right, such as 30 February
    style: str | None = None  # a key of RIVALS, where the other convention could read the same text otherwise
    needs: str = ""  # inferred only if some value holds this pattern
    padded: bool = False  # surrounding space is ignored, a blank is missing, and full-width digits count
    test: str = ""  # SQL that says the same as the pattern, faster

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern or "", re.ASCII)

    def fits(self, value: str) -> bool:
        if self.padded and not (value := value.strip(SPACE).translate(_TO_NARROW)):
            return True
        return self.pattern is None or self._compiled.fullmatch(value) is not None

    def cell(self, column: str) -> str:
        if not self.padded:
            return column
        return f"nullif(translate(trim({column}, {literal(SPACE)}), {literal(_WIDE)}, {literal(_NARROW)}), '')"

    def value(self, column: str) -> str:
        """SQL for the typed value, which is NULL where the text does not fit."""
        cell = self.cell(column)
        converted = self.conversion.replace(CELL, cell)
        if self.pattern is None:
            return converted
        test = self.test.replace(CELL, cell) or f"regexp_full_match({cell}, {literal(self.pattern)})"
        return f"CASE WHEN {test} THEN {converted} END"

    def misfit(self, column: str) -> str:
        return f"({self.cell(column)} IS NOT NULL AND {self.value(column)} IS NULL)"


def _cast(kind: Portable, text: str = CELL) -> str:
    return f"TRY_CAST({text} AS {DUCKDB_TYPES[kind]})"


TEXT = Spelling("text", None, CELL)
NOTHING = Spelling("text", f"[{SPACE}]*", CELL)  # a column in which no value has been seen
BINARY = Spelling("binary", None, f"encode({CELL})")

_BOOLEANS = ("true", "false", "True", "False", "TRUE", "FALSE")
_PLAIN_BOOLEAN = Spelling("boolean", "|".join(_BOOLEANS), f"{CELL} IN {_BOOLEANS[::2]}", test=f"{CELL} IN {_BOOLEANS}")

# Numbers

_EXPONENT = r"(?:[eE](?:[+-]?\d\d?|[+-][0-2]\d\d|[+-]30\d))?"
_NOT_FINITE = r"(?i:[+-]?(?:nan|inf|infinity))"
_BARE = r"\d\s*$"  # a column of nothing but (1) and (2) is not of numbers
_GROUPING = " \u00a0\u202f\u2009'’"


def _int64() -> str:
    most = str(2**63 - 1)
    below = [
        f"{most[:at]}[{int(at == 0)}-{int(digit) - 1}]\\d{{{18 - at}}}" for at, digit in enumerate(most) if digit != "0"
    ]
    return rf"0|-?(?:[1-9]\d{{0,17}}|{'|'.join(below)}|{most})|-{2**63}"


def _whole(mark: str, digits: int | None) -> str:
    """Digits, perhaps grouped. Where their number is limited they may not start with a zero, as codes do."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{RIVALS[mark]}]\d{{3}}){{1,4}}"
    spaced = rf"[1-9]\d{{0,2}}(?:[{_GROUPING}]\d{{3}}){{1,4}}"
    indian = r"|[1-9]\d?(?:,\d\d){1,5},\d{3}" if mark == "." else ""
    bare = r"\d{1,200}" if digits is None else rf"0|[1-9]\d{{0,{digits - 1}}}"
    return f"(?:{bare}|{grouped}|{spaced}{indian})"


def _plain_number(mark: str) -> str:
    """SQL for a cell with no grouping, a decimal point, and any minus in front."""
    signed = rf"regexp_replace({CELL}, '^\((.*)\)$|^(.*)-$', '-\1\2')"
    return f"translate({signed}, {literal(mark + RIVALS[mark] + _GROUPING)}, '.')"


def _signed(number: str, *, known: bool) -> str:
    """Accountants write (5) and 5- for -5. A plus before many digits starts a telephone number."""
    plus = rf"\+{number}" if known else r"\+(?:0|[1-9]\d{0,5})"
    return rf"-?{number}|\({number}\)|{number}-|{plus}"


def _numbers(kind: Portable, mark: str, *, known: bool, declared: bool, scale: int = 9) -> Spelling:
    point, text = re.escape(mark), _plain_number(mark)
    whole = _whole(mark, None if declared else {"integer": 19 if known else 18, "float": 15}.get(kind, 38 - scale))
    if kind == "integer":
        pattern = _signed(whole + (f"(?:{point}0*)?" if known else ""), known=known)
        return Spelling(kind, pattern, _cast(kind, f"split_part({text}, '.', 1)"), mark, needs=_BARE, padded=True)
    if kind == "float":
        number = rf"(?:{whole}(?:{point}\d*)?|{point}\d+){_EXPONENT}"
        pattern = rf"{_signed(number, known=known)}|\+{whole}{point}\d+{_EXPONENT}|{_NOT_FINITE}"
        return Spelling(kind, pattern, _cast(kind, text), mark, needs=rf"{_BARE}|\d{point}\d", padded=True)
    fraction = rf"{point}\d{{0,{scale}}}0*"
    pattern = _signed(f"(?:{whole}(?:{fraction})?|{fraction})", known=known)
    return Spelling(kind, pattern, f"TRY_CAST({text} AS DECIMAL(38, {scale}))", mark, needs=point, padded=True)


def any_number(mark: str) -> Spelling:
    """Every number written with a decimal mark, whatever type could hold it."""
    return _numbers("float", mark, known=True, declared=True)


PLAIN_INTEGER = Spelling("integer", _int64(), _cast("integer"), test=f"{_cast('integer')}::VARCHAR = {CELL}")
PLAIN_FLOAT = Spelling(
    "float", rf"-?(?:0|[1-9]\d{{0,14}})(?:\.\d+)?{_EXPONENT}|{_NOT_FINITE}", _cast("float"), ".", needs=r"\d"
)

# Dates and times

_DAY, _MONTH = DATE_CODES["%d"], DATE_CODES["%m"]
_ORDERS = {"dmy": (_DAY, _MONTH, "%d %m %Y"), "mdy": (_MONTH, _DAY, "%m %d %Y")}
_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = "(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_NTH = f"{_DAY}(?:st|nd|rd|th)?"
_ISO_DATE = r"\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
_ISO_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?" + "(?:[ \u202f]?[AaPp][Mm])?"
_OFFSET = r"(?:[Zz]|UTC|GMT|[+-]\d\d(?::?\d\d)?)"
_BEFORE_CLOCK = "(?:[Tt]|,? +)"


def _date_shapes(order: str, known: bool, dotted: str) -> dict[str, str]:
    """Patterns of dates, each with the order of its parts."""
    year = r"(?:\d{4}|\d\d)"
    first, second, _ = _ORDERS[order]
    before_dot, after_dot, _ = _ORDERS[dotted]
    short = year if known else r"\d{4}"  # 10.11.12 and 10-11-12 are as often versions and codes
    return {
        rf"\d{{4}}(?:-{_MONTH}-{_DAY}|/{_MONTH}/{_DAY}|\.{_MONTH}\.{_DAY}|年{_MONTH}月{_DAY}日)": "%Y %m %d",
        rf"{before_dot}\. ?{after_dot}\. ?{short}": _ORDERS[dotted][2],
        f"{first}/{second}/{year}|{first}-{second}-{short}": _ORDERS[order][2],
        rf"{_WEEKDAY}{_NTH}[-/ ]{_NAME},?[-/ ]{year}": "%d %b %Y",
        rf"{_WEEKDAY}{_NAME}[- ]{_NTH},?[- ]\d{{4}}": "%b %d %Y",
        **({r"\d{8}": "%Y%m%d"} if known else {}),
    }


def _replaced(text: str, *steps: tuple[str, str]) -> str:
    for pattern, replacement in steps:
        text = f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)}, 'g')"
    return text


def _clock(text: str) -> str:
    tidy = _replaced(f"upper({text})", (",", "."), (r"(\.\d{6})\d+", r"\1"), ("[ \u202f]", ""))
    formats = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p"]
    return f"try_strptime({tidy}, [{', '.join(map(literal, formats))}])::TIME"


def _dates(kind: Portable, order: str, date_format: str | None, *, known: bool) -> Spelling:
    shapes = _date_shapes(order, known, dotted="mdy" if "%m.%d.%" in (date_format or "") else "dmy")
    any_date = "|".join(shapes)
    day_text = f"regexp_extract({CELL}, {literal(f'^({any_date})(?:$|[Tt, ])')}, 1)"
    parts = _replaced(
        day_text,
        (f"^{_WEEKDAY}", ""),
        (r"(\d)(?:st|nd|rd|th)|(\d)日", r"\1\2"),
        ("([A-Za-z]{3})[A-Za-z]*", r"\1"),
        ("[-/., 年月]+", " "),
        (r"^(\d\d? \w+) ([0-3]\d)$", r"\1 20\2"),
        (r"^(\d\d? \w+) ([7-9]\d)$", r"\1 19\2"),
        (r"^\d\d? \w+ \d\d$", "either century"),
    )
    cases = " ".join(
        f"WHEN regexp_full_match({day_text}, {literal(shape)}) THEN try_strptime({parts}, {literal(codes)})"
        for shape, codes in shapes.items()
    )
    day = f"(CASE {cases} END)::DATE"
    if kind == "date":
        midnight = rf"(?:{_BEFORE_CLOCK}0?0:00(?::00(?:\.0+)?)?)?" if known else ""
        return Spelling(kind, f"(?:{any_date}){midnight}", day, order, padded=True)
    clock_text = f"coalesce(nullif(regexp_extract({CELL}, {literal(_CLOCK)}), ''), '0:00')"
    moment = f"({day} + {_clock(clock_text)})"
    if kind == "timestamp":
        return Spelling(kind, f"(?:{any_date})(?:{_BEFORE_CLOCK}{_CLOCK})?", moment, order, padded=True)
    offset = _replaced(f"regexp_extract({CELL}, {literal(f'{_CLOCK} ?({_OFFSET})$')}, 1)", ("[A-Za-z]+", "+00"))
    pattern = f"(?:{any_date})(?:{_BEFORE_CLOCK}{_CLOCK}(?: ?{_OFFSET})?)?"
    return Spelling(kind, pattern, _cast(kind, f"{moment}::VARCHAR || {offset}"), order, padded=True)


def _formatted(date_format: str, kind: Portable | None) -> Spelling | None:
    """The spelling that `date_format` describes, if it can give a `kind` without loss."""
    pieces = re.split("(%.)", date_format)
    own: Portable = "timestamptz" if "%z" in pieces else "timestamp" if {"%H", "%I"} & set(pieces) else "date"
    widening: list[Portable] = ["date", "timestamp", "timestamptz"]
    if kind is not None and kind not in widening[widening.index(own) :]:
        return None
    pattern = "".join(DATE_CODES.get(piece) or re.sub(r"([.^$*+?()\[\]{}|\\])", r"\\\1", piece) for piece in pieces)
    return Spelling(
        kind or own, pattern, _cast(kind or own, f"try_strptime({CELL}, {literal(date_format)})"), padded=True
    )


def _date_order(date_format: str | None) -> list[str]:
    codes = [code for code in re.findall("%.", date_format or "") if code in ("%d", "%m", "%Y", "%y")]
    return {("%d", "%m"): ["dmy"], ("%m", "%d"): ["mdy"]}.get(tuple(codes[:2]), ["dmy", "mdy"])


_PLAIN_TIMESTAMP = f"{_ISO_DATE}[T ]{_ISO_CLOCK}"
_PLAIN_DATES: dict[Portable, str] = {
    "date": _ISO_DATE,
    "timestamp": _PLAIN_TIMESTAMP,
    "timestamptz": rf"{_PLAIN_TIMESTAMP}(?:Z|[+-]\d\d(?::\d\d)?)",
}
_INFERRED: tuple[Portable, ...] = ("integer", "float", "decimal", "boolean", "date", "timestamp", "timestamptz", "time")


@cache
def spellings(
    kind: Portable | None, decimal: str | None, date_format: str | None, *, declared: bool = False, scale: int = 9
) -> tuple[Spelling, ...]:
    """The spellings of a known type, or of all that can be inferred. Narrower and cheaper ones come first."""
    if kind in ("text", "other", "binary"):
        return (BINARY if kind == "binary" else TEXT,)
    known = kind is not None
    formatted = _formatted(date_format, kind) if date_format else None
    found = [formatted] if formatted else []
    for each in (kind,) if kind else _INFERRED:
        if each in ("integer", "float", "decimal"):
            if each == "integer" or (each == "float" and decimal != ","):
                found.append(PLAIN_INTEGER if each == "integer" else PLAIN_FLOAT)
            found += [_numbers(each, mark, known=known, declared=declared, scale=scale) for mark in decimal or ".,"]
        elif each == "boolean":
            words = "true|false|t|f|yes|no|y|n|1|0" if known else "true|false"
            found.append(_PLAIN_BOOLEAN)
            found.append(Spelling(each, f"(?i:{words})", f"lower({CELL}[1]) IN ('t', 'y', '1')", padded=True))
        elif each == "time":
            found.append(Spelling(each, _CLOCK if known else _ISO_CLOCK, _clock(CELL), padded=True))
        else:
            found.append(Spelling(each, _PLAIN_DATES[each], _cast(each)))
            found += [_dates(each, order, date_format, known=known) for order in _date_order(date_format)]
    if kind == "timestamp" and declared:  # instants become wall-clock times in the table's time zone
        zoned = spellings("timestamptz", decimal, date_format)
        found += [replace(one, type=kind, conversion=_cast(kind, one.conversion)) for one in zoned]
    return tuple(found)
