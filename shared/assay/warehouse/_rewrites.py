"""The tools with which SQL is rewritten for Trino and Snowflake: walking a tree, and telling a value's type."""

from collections.abc import Callable

from sqlglot import exp

from assay.sql import build
from assay.sql.build import Sql
from assay.sql.kinds import kind_of

Mend = Callable[[Sql], Sql | None]  # what replaces a node; None leaves it

_TYPE = "assay_type"
_Type = exp.DataType.Type
_CASTS: dict[exp.DType, str] = {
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
            node.replace(mended if _TYPE in mended.meta else of_type(mended, type_of(node)))
    return holder.this.pop()


def of_type(value: Sql, kind: str | None) -> Sql:
    value.meta[_TYPE] = kind
    return value


def type_of(value: Sql) -> str | None:
    """As `kind_of`, but it also follows dates and times through casts, arithmetic and subqueries."""
    if kind := value.meta.get(_TYPE) or (isinstance(value, exp.Cast) and _CASTS.get(value.to.this)) or kind_of(value):
        return kind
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
