"""Where Postgres reads SQL differently from DuckDB, and the rewrites that keep its meaning."""

from sqlglot import exp

from assay.errors import RuleError
from assay.sql import build
from assay.sql.build import Sql
from assay.sql.regex import Flavour, translate

_REGEX = Flavour(lambda code: f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}", end=r"\Z", max_repeat=255)


def matches(value: Sql, pattern: str, *, whole: bool) -> Sql:
    plain = exp.Collate(this=exp.paren(value), expression=build.name("C"))
    return exp.paren(exp.RegexpLike(this=plain, expression=build.text(translate(pattern, _REGEX, whole=whole))))


def _regex(node: Sql) -> Sql:
    options = node.args.get("flag") or node.args.get("options") or build.text("")
    if not node.expression.is_string or not options.is_string or set(options.name) - set("cis"):
        raise RuleError("On Postgres a regular expression must be a literal, with no options but c, i and s.")
    flags = options.name.replace("c", "")
    pattern = f"(?{flags}){node.expression.name}" if flags else node.expression.name
    return matches(node.this, pattern, whole=not isinstance(node, exp.RegexpLike))


def _division(node: exp.Div) -> Sql:
    """By zero, DuckDB gives an infinity, or a missing value for 0 / 0. Postgres would raise an error."""
    zero, divisor = build.number(0), exp.paren(node.expression)
    quotient = node.copy()
    quotient.set("expression", exp.Nullif(this=divisor.copy(), expression=zero.copy()))
    sign = exp.Nullif(this=exp.Sign(this=node.this.copy()), expression=zero.copy())
    return build.when(divisor.eq(zero), sign * build.cast(build.text("Infinity"), "double"), quotient)


def _mended(node: Sql) -> Sql | None:
    if isinstance(node, exp.RegexpLike | exp.RegexpFullMatch | exp.SimilarTo):
        return _regex(node)
    if isinstance(node, exp.Div) and not node.expression.is_number and not node.find(exp.Interval):
        return _division(node)
    if isinstance(node, exp.Like | exp.ILike) and not isinstance(node.parent, exp.Escape):
        return exp.Escape(this=node.copy(), expression=build.text("")) if node.expression.is_string else None
    if isinstance(node, exp.CountIf):  # translated to SUM, it would be NULL on no rows
        return exp.Count(this=build.when(node.this, build.number(1)))
    if isinstance(node, exp.Contains):
        return exp.paren(build.call("strpos", node.this, node.expression) > 0)
    if isinstance(node, exp.IsNan):
        return exp.paren(exp.paren(node.this).eq(build.cast(build.text("NaN"), "double")))
    if isinstance(node, exp.DateDiff) and node.text("unit").upper() == "DAY":  # midnights crossed, not elapsed time
        return exp.paren(build.cast(node.this, "date") - build.cast(node.expression, "date"))
    return None


def from_duckdb(tree: Sql) -> Sql:
    for node in reversed(list(tree.walk())):
        if (mended := _mended(node)) is not None:
            node.replace(mended)
    return tree
