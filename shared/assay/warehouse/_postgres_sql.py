"""Where Postgres reads SQL differently from DuckDB: the rewrites that keep its meaning, and refusals where none can."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import sqlglot
from sqlglot import exp

from assay.errors import RuleError
from assay.sql import build
from assay.sql.build import Sql
from assay.sql.kinds import annotate, inherit, kind_of
from assay.sql.regex import Flavour, finds_one_way, translate

_REGEX = Flavour(lambda code: f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}", end=r"\Z", max_repeat=255)
_FLOATS = ("float", "single")
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))  # what DuckDB's trim removes
_PARTS: dict[type[Sql], str] = {
    exp.Hour: "hour",
    exp.Minute: "minute",
    exp.Second: "second",
    exp.Quarter: "quarter",
    exp.Week: "week",
    exp.WeekOfYear: "week",
    exp.DayOfWeek: "dow",
    exp.DayOfWeekIso: "isodow",
    exp.DayOfMonth: "day",
    exp.DayOfYear: "doy",
}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_MONTHS = {"month": 1, "quarter": 3}
_FORMATS = {"%Y": "YYYY", "%y": "YY", "%m": "MM", "%d": "DD", "%H": "HH24", "%I": "HH12", "%M": "MI", "%S": "SS"}
_FORMATS |= {"%f": "US", "%j": "DDD", "%p": "AM", "%b": "Mon", "%a": "Dy", "%B": "FMMonth", "%A": "FMDay"}
# Functions that Postgres lacks, in its own terms. `a` and `b` are their arguments.
_FUNCTIONS = {
    ("strlen", 1): "octet_length(a)",
    ("prefix", 2): "starts_with(a, b)",
    ("suffix", 2): "right(a, length(b)) = b",
    ("isfinite", 1): "a NOT IN ('Infinity', '-Infinity')",
}


@cache
def _template(text: str) -> Sql:
    return sqlglot.parse_one(f"({text})", "postgres")


def _sql(text: str, **parts: Sql) -> Sql:
    """Postgres SQL written here, with a tree in place of each name."""
    tree = _template(text).copy()
    for name in list(tree.find_all(exp.Column)):
        name.replace(exp.paren(parts[name.name]))
    return tree


def _refuse(what: str) -> NoReturn:
    raise RuleError(f"{what} would not mean on Postgres what it means on DuckDB. Rephrase it, or set `dialect`.")


def _plain(value: Sql) -> Sql:
    return exp.Collate(this=exp.paren(value), expression=build.name("C"))


def matches(value: Sql, pattern: str, *, whole: bool) -> Sql:
    translated = build.text(translate(pattern, _REGEX, whole=whole))
    return exp.paren(exp.RegexpLike(this=_plain(value), expression=translated))


def _pattern(node: Sql, options: Sql | None, allowed: str = "cis") -> str:
    options = options or build.text("i" if isinstance(node, exp.RegexpILike) else "")
    if not node.expression.is_string or not options.is_string or set(options.name) - set(allowed):
        _refuse("A regular expression that is no literal, or has options other than c, i and s,")
    flags = options.name.replace("c", "").replace("g", "")
    return f"(?{flags}){node.expression.name}" if flags else node.expression.name


def _regex_test(node: Sql) -> Sql:
    pattern = _pattern(node, node.args.get("flag") or node.args.get("options"))
    return matches(node.this, pattern, whole=isinstance(node, exp.RegexpFullMatch | exp.SimilarTo))


def _regex_search(node: Sql) -> Sql:
    """Postgres takes the longest match and RE2 the first, which is the same only for simple patterns."""
    options, replacement = node.args.get("modifiers") or node.args.get("parameters"), node.args.get("replacement")
    pattern = _pattern(node, options, "cisg")
    found = build.text(translate(pattern, _REGEX, whole=False))
    groups = node.text("group") not in ("", "0") or (replacement and "\\" in replacement.sql())
    if groups or not finds_one_way(pattern):
        _refuse("regexp_replace or regexp_extract with groups, alternatives or several repeats")
    if replacement is None:
        first = build.call("substring", node.this, found)
        return _sql("CASE WHEN a IS NOT NULL THEN coalesce(b, '') END", a=node.this, b=first)
    every = build.text("g" if options and "g" in options.name else "")
    return build.call("regexp_replace", node.this, found, replacement, every)


def _division(node: Sql) -> Sql | None:
    """By zero, DuckDB gives an infinity, or a missing value for 0 / 0. Postgres would raise an error."""
    if node.find(exp.Interval) or build.is_nonzero_number(node.expression):
        return None
    return _sql(
        "CASE WHEN b = 0 THEN nullif(sign(a), 0) * 'Infinity'::float8 ELSE a::float8 / nullif(b, 0) END",
        a=node.this,
        b=node.expression,
    )


def _whole_division(node: Sql) -> Sql:
    kinds = {kind_of(node.this), kind_of(node.expression)}
    if kinds & {"decimal", *_FLOATS}:
        return _sql("a::float8 / b", a=node.this, b=node.expression)
    return node.copy() if kinds == {"integer"} else _refuse("// on values of unknown type")


def _round(node: Sql) -> Sql:
    """Halves go away from zero, where Postgres takes a float's to the even side."""
    digits = node.args.get("decimals") or build.number(0)
    if kind_of(node.this) not in _FLOATS:
        return build.call("round", _sql("a::numeric", a=node.this), digits)
    return _sql("sign(a) * floor(abs(a::float8 * 10::float8 ^ n) + 0.5) / 10::float8 ^ n", a=node.this, n=digits)


def _in_code_order(value: Sql) -> None:
    """Text sorts by code point, whatever the database's collation. COALESCE lets values of any other type through."""
    if kind_of(value) in ("text", None) and not isinstance(value, exp.Literal | exp.Null | exp.Distinct):
        value.replace(inherit(_sql('coalesce(a, NULL COLLATE "C")', a=value), value))


def _comparison(node: Sql) -> Sql | None:
    sides = list(node.iter_expressions())
    if any(kind_of(side) == "single" for side in sides):
        for number in (side for side in sides if side.is_number):
            number.replace(_sql("a::real", a=number))
    elif isinstance(node, exp.In) and isinstance(node.this, exp.Tuple) and node.expressions:
        return exp.paren(build.any_of(*(_sql("a IS NOT DISTINCT FROM b", a=node.this, b=b) for b in node.expressions)))
    elif not isinstance(node, exp.EQ | exp.NEQ | exp.In) and {kind_of(side) for side in sides} <= {"text", None}:
        for side in sides:
            if not isinstance(side, exp.Any | exp.All):
                _in_code_order(side)
    return None


def _ordering(node: Sql) -> None:
    query = node.parent.parent if node.parent else None
    if not isinstance(query, exp.Query) or (kind_of(node.this) == "text" and not query.args.get("distinct")):
        _in_code_order(node.this)


def _aggregate(node: Sql) -> None:
    if isinstance(node, exp.Min | exp.Max):
        _in_code_order(node.this)
    elif wider := {"boolean": "int", "single": "double"}.get(kind_of(node.this) or ""):
        node.set("this", build.cast(node.this, wider))


def _spelling(node: Sql) -> None:
    if isinstance(node, exp.Cast) and not node.to.is_type(*exp.DataType.TEXT_TYPES):
        return
    for part in list(node.iter_expressions()):
        if kind_of(part) in _FLOATS:
            _refuse("A float turned into text")
        if kind_of(part) == "boolean":
            part.replace(build.cast(part, "text"))


def _like(node: Sql) -> Sql | None:
    """A backslash is no escape in DuckDB."""
    if isinstance(node.parent, exp.Escape) or isinstance(node.expression, exp.Any | exp.All):
        return None
    return exp.Escape(this=node.copy(), expression=build.text(""))


def _substring(node: Sql) -> None:
    """A negative start counts from the end."""
    start = node.args.get("start")
    if start is not None and not isinstance(start, exp.Literal):
        node.set("start", _sql("(CASE WHEN n < 0 THEN length(a) + n + 1 ELSE n END)::int", a=node.this, n=start))


def _trim(node: Sql) -> None:
    node.set("expression", node.expression or build.text(_SPACES))


def _split_part(node: Sql) -> None:
    if node.args["delimiter"].is_string and not node.args["delimiter"].name:
        _refuse("split_part with an empty separator")


def _unit(word: str) -> str:
    return word.lower().removesuffix("s")


def _part(unit: str, value: Sql) -> Sql:
    """DuckDB's parts are whole numbers, and a date has an hour."""
    moment = _sql("a::timestamp", a=value) if kind_of(value) == "date" else value
    part = build.call("date_part", build.text(unit), moment)
    return part if unit.lower() == "epoch" else _sql("trunc(a)::bigint", a=part)


def _date_diff(node: Sql) -> Sql:
    """DuckDB counts the boundaries crossed, not the whole units elapsed."""
    unit, ends = _unit(node.text("unit")), {"a": node.expression, "b": node.this}
    if unit in ("day", "week"):
        return _sql("(b::date - a::date) / n", n=build.number(7 if unit == "week" else 1), **ends)
    if unit == "year":
        return _sql("(extract(year FROM b) - extract(year FROM a))::bigint", **ends)
    if unit in _MONTHS:
        count = "floor((extract(year FROM x) * 12 + extract(month FROM x) - 1) / n)"
        a, b = (_sql(count, x=end, n=build.number(_MONTHS[unit])) for end in ends.values())
    elif unit in _SECONDS:
        count = "floor(extract(epoch FROM CASE WHEN false THEN y ELSE x END) / n)"  # CASE gives both ends one type
        size = build.number(_SECONDS[unit])
        a, b = _sql(count, x=ends["a"], y=ends["b"], n=size), _sql(count, x=ends["b"], y=ends["a"], n=size)
    else:
        _refuse(f"date_diff in {unit}s")
    return _sql("(b - a)::bigint", a=a, b=b)


def _date_trunc(node: Sql) -> None:
    if kind_of(node.this) == "date":  # Postgres would make it a timestamp with a zone
        node.set("this", _sql("a::timestamp", a=node.this))


def _formatted(value: Sql, pattern: Sql) -> Sql:
    pieces = re.findall(r"%.?|[^%]+", pattern.name)
    if not pattern.is_string or any(piece not in _FORMATS and re.search(r'[%"\\]', piece) for piece in pieces):
        _refuse("This strftime format")
    return build.call("to_char", value, build.text("".join(_FORMATS.get(piece, f'"{piece}"') for piece in pieces)))


def _function(node: Sql) -> Sql | None:
    name, arguments = node.name.lower(), node.expressions
    if name in ("date_part", "datepart") and len(arguments) == 2 and arguments[0].is_string:
        return _part(arguments[0].name, arguments[1])
    if name == "mean":
        return build.call("avg", *arguments)
    template = _FUNCTIONS.get((name, len(arguments)))
    return _sql(template, **dict(zip("ab", arguments, strict=False))) if template else None


def _as(template: str) -> Callable[[Sql], Sql]:
    return lambda node: _sql(template, a=node.this, b=node.expression)


# Each gives a node's replacement, or None once it has mended the node in place.
_MENDS: dict[Any, Callable[[Any], Sql | None]] = {
    **dict.fromkeys((exp.RegexpLike, exp.RegexpILike, exp.RegexpFullMatch, exp.SimilarTo), _regex_test),
    **dict.fromkeys((exp.RegexpReplace, exp.RegexpExtract), _regex_search),
    **dict.fromkeys((exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.In), _comparison),
    **dict.fromkeys((exp.Greatest, exp.Least), _comparison),
    **dict.fromkeys((exp.Min, exp.Max, exp.Sum, exp.Avg), _aggregate),
    **dict.fromkeys((exp.Cast, exp.DPipe, exp.Concat, exp.ConcatWs), _spelling),
    **dict.fromkeys((exp.Like, exp.ILike), _like),
    **dict.fromkeys((exp.DateTrunc, exp.TimestampTrunc), _date_trunc),
    **dict.fromkeys(_PARTS, lambda node: _part(_PARTS[type(node)], node.this)),
    exp.Anonymous: _function,
    exp.Contains: _as("strpos(a, b) > 0"),
    exp.Count: lambda node: None if node.this else build.count_rows(),
    exp.CountIf: lambda node: exp.Count(this=build.when(node.this, build.number(1))),  # SUM is NULL on no rows
    exp.DateDiff: _date_diff,
    exp.DateFromParts: lambda node: build.call("make_date", *(build.cast(p, "int") for p in node.iter_expressions())),
    exp.Dayname: lambda node: _formatted(node.this, build.text("%A")),
    exp.Div: _division,
    exp.EndsWith: _as(_FUNCTIONS["suffix", 2]),
    exp.Extract: lambda node: _part(node.name, node.expression),
    exp.Format: lambda _: _refuse("format"),
    exp.IntDiv: _whole_division,
    exp.IsInf: _as("a::float8 IN ('Infinity', '-Infinity')"),
    exp.IsNan: _as("a = 'NaN'::float8"),
    exp.Log: lambda node: _as("log(a::numeric, b::numeric)::float8")(node) if node.expression else None,
    exp.Monthname: lambda node: _formatted(node.this, build.text("%B")),
    exp.Ordered: _ordering,
    exp.Round: _round,
    exp.SplitPart: _split_part,
    exp.Substring: _substring,
    exp.TimeToStr: lambda node: _formatted(node.this, node.args["format"]),
    exp.Trim: _trim,
    exp.TryCast: lambda _: _refuse("try_cast"),
    exp.Unicode: _as("CASE WHEN a = '' THEN -1 ELSE ascii(a) END"),
}


def from_duckdb(tree: Sql) -> Sql:
    annotate(tree)
    for node in reversed(list(tree.walk())):
        mend = _MENDS.get(type(node))
        if mend and (mended := mend(node)) is not None:
            node.replace(inherit(mended, node))
    return tree
