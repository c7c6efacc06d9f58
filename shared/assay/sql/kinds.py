"""What kind of value a piece of users' SQL gives, as far as its columns and a few functions tell."""

from sqlglot import exp

from assay.columns import Column
from assay.sql.build import Sql

_KEY = "assay_kind"
_Type = exp.DataType.Type
_OF_TYPE = (
    dict.fromkeys(exp.DataType.INTEGER_TYPES, "integer")
    | dict.fromkeys(exp.DataType.TEXT_TYPES, "text")
    | {_Type.DOUBLE: "float", _Type.FLOAT: "single", _Type.DECIMAL: "decimal", _Type.BOOLEAN: "boolean"}
    | {_Type.DATE: "date", _Type.TIMESTAMP: "timestamp", _Type.TIMESTAMPNTZ: "timestamp"}
    | {_Type.TIMESTAMPTZ: "timestamptz"}
)
_INTEGER = (exp.Count, exp.CountIf, exp.Length, exp.Year, exp.Month, exp.Day, exp.Hour, exp.DateDiff, exp.RowNumber)
_FLOAT = (exp.Div, exp.Avg, exp.Pow, exp.Sqrt, exp.Ln, exp.Log, exp.Exp, exp.Stddev, exp.TimeToUnix)
_TEXT = (exp.Upper, exp.Lower, exp.Trim, exp.Substring, exp.Concat, exp.Left, exp.Right)
_AS_FIRST = (exp.Paren, exp.Neg, exp.Abs, exp.Round, exp.Min, exp.Max, exp.Sum, exp.Nullif, exp.Filter, exp.Window)
_WIDEST_FIRST = ("float", "single", "decimal", "integer")


def is_single(column: Column) -> bool:
    return column.type == "float" and column.native.lower() in ("float", "real", "float4")


def annotate(tree: Sql) -> None:
    """Starts from the columns that `build.typed` has noted."""
    aliases = {alias.alias.casefold() for alias in tree.find_all(exp.Alias)}  # these may stand for any type
    for node in reversed(list(tree.walk())):
        column = node.meta.get("column")
        if column and column.name.casefold() not in aliases:
            node.meta[_KEY] = "single" if is_single(column) else column.type
        else:
            node.meta[_KEY] = _inferred(node)


def kind_of(node: Sql) -> str | None:
    """In an annotated tree: a portable type, "single" for a 32-bit float, or None where it is not known."""
    return node.meta.get(_KEY)


def inherit(node: Sql, original: Sql) -> Sql:
    node.meta[_KEY] = kind_of(original)
    return node


def _inferred(node: Sql) -> str | None:
    if isinstance(node, exp.Literal):  # quoted text takes the type of whatever it meets
        return None if node.is_string else "integer" if node.is_int else "decimal"
    if isinstance(node, exp.Cast):
        return _OF_TYPE.get(node.to.this, "other")
    if isinstance(node, _AS_FIRST):
        return kind_of(node.this)
    if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Mod | exp.IntDiv | exp.Coalesce | exp.Greatest | exp.Least):
        kinds = {kind_of(part) for part in node.iter_expressions()}
        if kinds <= set(_WIDEST_FIRST):
            return min(kinds, key=_WIDEST_FIRST.index)
        return "float" if "float" in kinds and "other" not in kinds else None
    if isinstance(node, exp.Interval | exp.Array | exp.Tuple):
        return "other"
    if isinstance(node, exp.Predicate | exp.Connector | exp.Not | exp.Boolean):
        return "boolean"
    groups = (("integer", _INTEGER), ("float", _FLOAT), ("text", _TEXT))
    return next((kind for kind, classes in groups if isinstance(node, classes)), None)
