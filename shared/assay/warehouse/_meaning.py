"""Keeps the meaning of DuckDB's SQL on an engine whose functions have the same names and other edge cases.

A function is rewritten, known to agree, or refused. sqlglot's translation alone would often give other values.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NoReturn

from sqlglot import exp

from assay.errors import RuleError
from assay.sql import build
from assay.sql.build import Sql, call
from assay.sql.kinds import annotate
from assay.sql.regex import finds_one_way
from assay.warehouse._rewrites import double, non_zero, of_type, rewritten, type_of

_AGREE = (
    *(exp.And, exp.Or, exp.Case, exp.If, exp.Exists, exp.Coalesce, exp.Nullif, exp.Cast, exp.Array, exp.Anonymous),
    *(exp.Abs, exp.Ceil, exp.Floor, exp.Round, exp.Trunc, exp.Sign, exp.Sqrt, exp.Pow, exp.Exp, exp.Ln, exp.Log),
    *(exp.Upper, exp.Lower, exp.Length, exp.Pad, exp.StrPosition, exp.StartsWith, exp.Replace, exp.Reverse, exp.Chr),
    *(exp.Count, exp.Sum, exp.Min, exp.Max, exp.LogicalAnd, exp.LogicalOr, exp.GroupConcat, exp.ApproxDistinct),
    *(exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop, exp.Corr, exp.AnyValue),
    *(exp.RowNumber, exp.Rank, exp.DenseRank, exp.Ntile, exp.Lag, exp.Lead),
    *(exp.LastDay, exp.TimestampTrunc, exp.DateTrunc),
)
_PARTS: dict[type[Sql], str] = {
    **{exp.Year: "year", exp.Quarter: "quarter", exp.Month: "month", exp.Week: "week", exp.WeekOfYear: "week"},
    **{exp.Day: "day", exp.DayOfMonth: "day", exp.DayOfYear: "doy", exp.DayOfWeek: "dow", exp.DayOfWeekIso: "isodow"},
    **{exp.Hour: "hour", exp.Minute: "minute", exp.Second: "second", exp.TimeToUnix: "epoch"},
}
_OF_CALENDAR = ("year", "quarter", "month", "week", "day")
_OF_CLOCK = ("hour", "minute", "second")
_FLOATS = ("float", "single")
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _is_count(value: Sql | None) -> bool:
    return isinstance(value, exp.Literal) and value.is_int


class Meaning(ABC):
    title: ClassVar[str]
    agree: ClassVar[tuple[type[Sql], ...]]  # more functions that need no rewrite
    parts: ClassVar[dict[str, str]]  # the function for each part of a date that is not named after it

    @abstractmethod
    def mend(self, node: Sql) -> Sql | None:
        """The engine's own rewrites, which come first."""

    @abstractmethod
    def matches(self, value: Sql, pattern: str, *, whole: bool) -> Sql: ...

    @abstractmethod
    def search(self, value: Sql, pattern: str, replacement: Sql | None) -> Sql:
        """The value with every match replaced; without a replacement, its first match or else NULL."""

    @abstractmethod
    def wall_time(self, instant: Sql, zone: Sql) -> Sql: ...

    @abstractmethod
    def instant(self, wall: Sql, zone: Sql) -> Sql: ...

    @abstractmethod
    def epoch(self, instant: Sql) -> Sql: ...

    @abstractmethod
    def boundaries(self, unit: str, start: Sql, end: Sql) -> Sql:
        """How many boundaries of a unit lie between two values of one type."""

    def from_duckdb(self, tree: Sql) -> Sql:
        annotate(tree)
        return rewritten(tree, self.mend, self._numbers, self._texts, self._patterns, self._times, self._vet)

    def refuse(self, what: str) -> NoReturn:
        raise RuleError(
            f"{what} might not mean on {self.title} what it means on DuckDB. "
            f"Rephrase it, or write the file's SQL for `dialect: {self.title.lower()}`."
        )

    def _vet(self, node: Sql) -> None:
        if isinstance(node, exp.Func) and not isinstance(node, (*_AGREE, *self.agree)):
            self.refuse(node.sql("duckdb").partition("(")[0].lower() or "This function")
        if isinstance(node, exp.In) and isinstance(node.this, exp.Tuple) and node.expressions:
            self.refuse("A row in a list of rows")

    def _numbers(self, node: Sql) -> Sql | None:
        if isinstance(node, exp.Anonymous) and node.name.lower() == "mean" and node.expressions:
            node = exp.Avg(this=node.expressions[0].copy())
        if isinstance(node, exp.Avg) or (isinstance(node, exp.Sum) and type_of(node.this) in ("single", "boolean")):
            widened = node.copy()  # the mean of decimals would be rounded to a few digits
            value = widened.this.expressions[0] if isinstance(widened.this, exp.Distinct) else widened.this
            value.replace(build.cast(value, "int" if type_of(value) == "boolean" else "double"))
            return widened
        if isinstance(node, exp.Count) and not node.this:
            return build.count_rows()
        if isinstance(node, exp.Mod):
            return exp.Mod(this=node.this.copy(), expression=non_zero(node.expression))
        if isinstance(node, exp.IntDiv):
            return self._whole_division(node.this, node.expression)
        if isinstance(node, exp.Log) and node.expression is None:
            return call("log", build.number(10), node.this)
        if type(node) is exp.Cast and type_of(node) == "integer" and type_of(node.this) in _FLOATS:
            half = call("abs", call("round", node.this) - node.this).eq(0.5)  # goes to the even side
            return build.cast(build.when(half, call("round", exp.paren(node.this) * 0.5) * 2, node.this), node.to)
        return None

    def _whole_division(self, left: Sql, right: Sql) -> Sql:
        kinds = {type_of(left), type_of(right)}
        if kinds & {"decimal", *_FLOATS}:
            return exp.Div(this=double(left), expression=non_zero(right), typed=True)
        if kinds != {"integer"}:
            self.refuse("// on values of unknown type")
        multiple = exp.paren(exp.paren(left) - exp.paren(exp.paren(left) % non_zero(right)))
        return build.cast(exp.Div(this=multiple, expression=non_zero(right), typed=True), "bigint")

    def _texts(self, node: Sql) -> Sql | None:
        spells = isinstance(node, exp.DPipe | exp.Concat | exp.ConcatWs) or (
            isinstance(node, exp.Cast) and type_of(node) == "text"
        )
        if spells and {*_FLOATS, "timestamp", "timestamptz"} & set(map(type_of, node.iter_expressions())):
            self.refuse("A float or a timestamp turned into text")
        if type(node) is exp.Concat:
            return call("concat", *(call("coalesce", build.cast(p, "text"), build.text("")) for p in node.expressions))
        if isinstance(node, exp.Trim):
            trimmed, sides = node.this, {"LEADING": ["ltrim"], "TRAILING": ["rtrim"]}
            for side in sides.get(node.text("position").upper(), ["ltrim", "rtrim"]):
                trimmed = call(side, trimmed, node.expression or build.text(_SPACES))
            return trimmed
        if isinstance(node, exp.Substring) and node.args.get("start"):
            return self._substring(node.this, node.args["start"], node.args.get("length"))
        if isinstance(node, exp.Left) and _is_count(node.expression):
            return call("substr", node.this, build.number(1), node.expression)
        if isinstance(node, exp.Right) and _is_count(node.expression):
            start = call("length", node.this) - node.expression + 1
            return call("substr", node.this, call("greatest", start, build.number(1)))
        if isinstance(node, exp.SplitPart):
            separator, place = node.args["delimiter"], node.args["part_index"]
            if separator.is_string and separator.name and _is_count(place) and place.to_py():
                return _or_empty(node.this, call("split_part", node.this, separator, place))
        return None

    def _substring(self, value: Sql, start: Sql, length: Sql | None) -> Sql:
        """A negative start counts from the end, and places before the first still use up the length."""
        if isinstance(length, exp.Neg):
            self.refuse("substr with a negative length")
        start = exp.paren(start)
        place = build.when(start < 0, call("length", value) + start + 1, start)
        first = call("greatest", place, build.number(1))
        rest = [] if length is None else [call("greatest", exp.paren(length) + place - first, build.number(0))]
        return call("substr", value, first, *rest)

    def _pattern(self, node: Sql, options: Sql | None) -> str:
        options = options or build.text("")
        if not node.expression.is_string or not options.is_string or set(options.name) - set("cisg"):
            self.refuse("A regular expression that is no literal, or has options other than c, i and s,")
        flags = "".join(flag for flag in options.name if flag in "is")
        return f"(?{flags})" * bool(flags) + node.expression.name

    def _patterns(self, node: Sql) -> Sql | None:
        options = next(filter(None, map(node.args.get, ("flag", "options", "modifiers", "parameters"))), None)
        if isinstance(node, exp.RegexpLike | exp.RegexpFullMatch | exp.SimilarTo):
            return self.matches(node.this, self._pattern(node, options), whole=not isinstance(node, exp.RegexpLike))
        if not isinstance(node, exp.RegexpReplace | exp.RegexpExtract):
            return None
        pattern, new = self._pattern(node, options), node.args.get("replacement")
        if not finds_one_way(pattern) or node.text("group") not in ("", "0"):
            self.refuse("regexp_replace or regexp_extract with groups, alternatives or several repeats")
        if new is None:
            return _or_empty(node.this, self.search(node.this, pattern, None))
        if not options or "g" not in options.name or not new.is_string or set(new.name) & set("\\$"):
            self.refuse("regexp_replace without the option g, or with more than plain text to put in,")
        return self.search(node.this, pattern, new)

    def _times(self, node: Sql) -> Sql | None:
        if type(node) in _PARTS:
            return self._part(_PARTS[type(node)], node.this)
        if isinstance(node, exp.Extract):
            return self._part(node.name.lower(), node.expression)
        if isinstance(node, exp.Anonymous) and node.name.lower() == "date_part" and len(node.expressions) == 2:
            return self._part(node.expressions[0].name.lower(), node.expressions[1])
        if isinstance(node, exp.DateDiff):
            return self._difference(node.text("unit").lower().removesuffix("s"), node.expression, node.this)
        if isinstance(node, exp.TimestampTrunc | exp.DateTrunc) and type_of(node.this) == "date":
            return call("date_trunc", build.text(node.text("unit").lower()), build.cast(node.this, "timestamp"))
        if isinstance(node, exp.AtTimeZone):
            return self._in_zone(node.this, node.args["zone"])
        return None

    def _part(self, part: str, value: Sql) -> Sql:
        if part == "epoch":
            instant = value if type_of(value) == "timestamptz" else self._in_zone(value, build.text("UTC"))
            return of_type(self.epoch(instant), "float")
        if part in ("dow", "dayofweek"):
            return of_type(exp.paren(self._part("isodow", value) % 7), "integer")
        if part not in (*self.parts, *_OF_CALENDAR, *_OF_CLOCK):
            self.refuse(f"The date part '{part}'")
        moment = build.cast(value, "timestamp") if type_of(value) == "date" and part in _OF_CLOCK else value
        return of_type(call(self.parts.get(part, part), moment), "integer")

    def _difference(self, unit: str, start: Sql, end: Sql) -> Sql:
        if unit == "week":  # whole weeks, unlike every other unit
            return self._whole_division(self._difference("day", start, end), of_type(build.number(7), "integer"))
        kinds = {type_of(start), type_of(end)}
        if unit not in _OF_CALENDAR and (unit not in _OF_CLOCK or not kinds & {"timestamptz", "timestamp", "date"}):
            self.refuse(f"date_diff in {unit}s, between these values,")
        kind = "date" if unit in _OF_CALENDAR else "timestamptz" if "timestamptz" in kinds else "timestamp"
        return of_type(self.boundaries(unit, build.cast(start, kind), build.cast(end, kind)), "integer")

    def _in_zone(self, value: Sql, zone: Sql) -> Sql:
        """AT TIME ZONE turns an instant into a wall time, and a wall time into an instant."""
        if type_of(value) == "timestamptz":
            return of_type(self.wall_time(value, zone), "timestamp")
        if type_of(value) not in ("timestamp", "date"):
            self.refuse("AT TIME ZONE or epoch on a value that is not cast to timestamp or timestamptz")
        return of_type(self.instant(build.cast(value, "timestamp"), zone), "timestamptz")


def _or_empty(value: Sql, found: Sql) -> Sql:
    """Where DuckDB finds nothing in a value, it gives empty text."""
    return build.when(build.is_set(value), call("coalesce", found, build.text("")))
