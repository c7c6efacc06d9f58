"""What the rewrites for Trino and Snowflake share: walking a tree, a value's type, and the mends that both need."""

from collections.abc import Callable

from sqlglot import exp

from assay.columns import Column, Portable
from assay.errors import RuleError
from assay.sql import build
from assay.sql.build import Sql

Mend = Callable[[Sql], Sql | None]  # what replaces a node; None leaves it
REGEXES = (exp.RegexpLike, exp.RegexpFullMatch, exp.SimilarTo)

_Type = exp.DataType.Type
_CASTS: dict[_Type, Portable] = {
    _Type.DATE: "date",
    _Type.TIME: "time",
    _Type.TIMESTAMP: "timestamp",
    _Type.TIMESTAMPNTZ: "timestamp",
    _Type.DATETIME: "timestamp",
    _Type.TIMESTAMPTZ: "timestamptz",
    _Type.TIMESTAMPLTZ: "timestamptz",
}
_KEEP_TYPE = (exp.Paren, exp.Max, exp.Min, exp.Coalesce, exp.Nullif, exp.Window, exp.Filter, exp.Lag, exp.Lead)


def rewritten(tree: Sql, *mends: Mend) -> Sql:
    """A copy, in which each node is replaced by the first mend that has something for it, from the leaves up."""
    holder = exp.Paren(this=tree.copy())
    for node in reversed(list(holder.this.walk())):
        mended = next((found for mend in mends if (found := mend(node)) is not None), None)
        if mended is not None:
            node.replace(mended)
    return holder.this.pop()


def of_type(value: Sql, kind: Portable | None) -> Sql:
    return value if kind is None else build.typed(value, Column("", kind, ""))


def type_of(value: Sql) -> Portable | None:
    """None where it is not plain to see."""
    if column := value.meta.get("column"):
        return column.type
    if isinstance(value, exp.Cast):
        return _CASTS.get(value.to.this)
    if isinstance(value, _KEEP_TYPE):
        return type_of(value.this)
    if isinstance(value, exp.Subquery) and isinstance(value.this, exp.Select):
        return type_of(value.this.selects[0].unalias())
    shifted = isinstance(value, exp.Add | exp.Sub) and isinstance(value.expression, exp.Interval)
    if shifted or isinstance(value, exp.TimestampTrunc | exp.DateTrunc):
        return "timestamp" if (kind := type_of(value.this)) == "date" else kind
    return None


def double(value: Sql) -> Sql:
    return build.cast(value, "double")


def non_zero(value: Sql) -> Sql:
    return exp.Nullif(this=value.copy(), expression=build.number(0))


def pattern_of(node: Sql, engine: str) -> tuple[str, bool]:
    """The RE2 pattern of one of REGEXES, with its options in it, and whether it must match the whole value."""
    options = node.args.get("flag") or node.args.get("options") or build.text("")
    if node.expression.is_string and options.is_string and set(options.name) <= set("cis"):
        flags = options.name.replace("c", "")
        return f"(?{flags})" * bool(flags) + node.expression.name, not isinstance(node, exp.RegexpLike)
    raise RuleError(f"On {engine} a regular expression must be a literal, with no options but c, i and s.")


def in_zone(node: Sql, wall_time: Callable[[Sql, Sql], Sql], instant: Callable[[Sql, Sql], Sql]) -> Sql:
    """DuckDB's AT TIME ZONE turns an instant into a wall time, and a wall time into an instant."""
    kind, zone = type_of(node.this), node.args["zone"]
    if kind == "timestamptz":
        return of_type(wall_time(node.this, zone), "timestamp")
    if kind in ("timestamp", "date"):
        return of_type(instant(build.cast(node.this, "timestamp"), zone), "timestamptz")
    raise RuleError("Cast what stands before AT TIME ZONE to timestamp or timestamptz, so that its meaning is plain.")


def for_sqlglot(node: Sql) -> Sql | None:
    """What sqlglot mishandles when it writes either dialect."""
    if isinstance(node, exp.Var) and isinstance(node.parent, exp.Subquery):  # a sealed query must look like a query
        return exp.Select(expressions=[exp.Var(this=node.name.removeprefix("SELECT "))])
    return _truth_test(node)


def _truth_test(node: Sql) -> Sql | None:
    """Neither engine has IS TRUE, and sqlglot just drops it, which would leave NULL where it gives false."""
    if not isinstance(node, exp.Is) or not isinstance(node.expression, exp.Boolean):
        return None
    test = build.call("coalesce", node.this if node.expression.this else build.negated(node.this), exp.false())
    return exp.paren(build.negated(test)) if node.args.get("negate") else test


def as_duckdb_computes(node: Sql) -> Sql | None:
    if isinstance(node, exp.Avg):
        averaged = node.copy()  # both engines would round the mean of decimals to a few digits
        value = averaged.this.expressions[0] if isinstance(averaged.this, exp.Distinct) else averaged.this
        value.replace(double(value))
        return averaged
    if isinstance(node, exp.Mod):
        return exp.Mod(this=node.this.copy(), expression=non_zero(node.expression))
    if isinstance(node, exp.Log) and node.expression is None:
        return build.call("log", build.number(10), node.this)
    return None
