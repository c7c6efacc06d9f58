"""A column as text, for the rules that judge spelling."""

from collections.abc import Callable

from assay.checking.scope import Scope, comparable
from assay.sql import build
from assay.sql.build import Sql


def on_text(scope: Scope, name: str, condition: Callable[[Sql], Sql]) -> Sql:
    """Integers and dates are spelt alike by every engine; other types are not, and are refused."""
    column = scope.column(name)
    if column.type == "text":
        return condition(comparable(column))
    if column.type in ("integer", "date"):
        return condition(build.cast(build.column(column.name), "text"))
    return scope.unsuited(column, "and this rule needs text")
