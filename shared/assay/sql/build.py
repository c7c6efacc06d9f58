"""Short ways to build the trees that Assay needs. Every name is quoted and every value is a literal."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from functools import cache, reduce
from typing import Annotated

from pydantic import AfterValidator
from sqlglot import exp

from assay.columns import Column
from assay.fields import Text

Sql = exp.Expr

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|([^."]+)')


def name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)


def column(text: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=name(text), table=name(table) if table else None)


def typed(value: Sql, source: Column) -> Sql:
    """Notes which column a value is, for the engines whose SQL depends on its type."""
    value.meta["column"] = source
    return value


def table(*parts: str) -> exp.Table:
    return exp.Table(**dict(zip(("this", "db", "catalog"), map(name, reversed(parts)), strict=False)))


def split_name(dotted: str) -> tuple[str, ...]:
    """The parts of `sales.orders`. Double quotes keep a dot inside a part."""
    parts = list(_NAME_PART.finditer(dotted))
    if not parts or ".".join(part[0] for part in parts) != dotted:
        raise ValueError(f"'{dotted}' is not a name such as orders or sales.orders.")
    return tuple(part[2] or part[1].replace('""', '"') for part in parts)


def _table_name(dotted: str) -> str:
    if len(split_name(dotted)) > 3:
        raise ValueError(f"'{dotted}' has more parts than catalog.schema.table.")
    return dotted


TableName = Annotated[Text, AfterValidator(_table_name)]


def named(value: Sql, alias: str) -> exp.Alias:
    return exp.Alias(this=value.copy(), alias=name(alias))


def aliased(source: Sql, alias: str) -> Sql:
    """A table or query, ready for FROM."""
    source = source.copy() if isinstance(source, exp.Table) else exp.Subquery(this=source.copy())
    source.set("alias", exp.TableAlias(this=name(alias)))
    return source


def select(
    values: Iterable[Sql],
    source: Sql | None = None,
    where: Sql | None = None,
    *,
    joins: Sequence[exp.Join] = (),
    group: Sequence[Sql] = (),
) -> exp.Select:
    query = exp.Select(expressions=[value.copy() for value in values])
    if source is not None:
        plain = isinstance(source, exp.Table | exp.Subquery)
        query.set("from_", exp.From(this=source.copy() if plain else aliased(source, "_assay_rows")))
    if joins:
        query.set("joins", [join.copy() for join in joins])
    if where is not None:
        query.set("where", exp.Where(this=where.copy()))
    if group:
        query.set("group", exp.Group(expressions=[value.copy() for value in group]))
    return query


def union_all(queries: Sequence[exp.Query]) -> exp.Query:
    return reduce(lambda left, right: exp.Union(this=left, expression=right, distinct=False), queries)


def left_join(query: exp.Query, alias: str, on: Sql) -> exp.Join:
    return exp.Join(this=aliased(query, alias), side="LEFT", on=on)


def all_of(*conditions: Sql | None) -> Sql:
    given = [condition for condition in conditions if condition is not None]
    return exp.and_(*given) if given else exp.true()


def any_of(*conditions: Sql) -> Sql:
    return exp.or_(*conditions) if conditions else exp.false()


def negated(condition: Sql) -> Sql:
    return exp.Not(this=exp.paren(condition))


def is_null(value: Sql) -> Sql:
    return exp.Is(this=value.copy() if isinstance(value, exp.Column) else exp.paren(value), expression=exp.null())


def is_set(value: Sql) -> Sql:
    return exp.Not(this=is_null(value))


def when(condition: Sql, then: Sql, otherwise: Sql | None = None) -> Sql:
    default = None if otherwise is None else otherwise.copy()
    return exp.Case(ifs=[exp.If(this=condition.copy(), true=then.copy())], default=default)


def call(function: str, *arguments: Sql) -> Sql:
    """A function by its exact name, left untranslated."""
    return exp.Anonymous(this=function, expressions=[argument.copy() for argument in arguments])


def cast(value: Sql, kind: exp.DataType | str) -> Sql:
    return exp.Cast(this=value.copy(), to=(_type_named(kind) if isinstance(kind, str) else kind).copy())


@cache
def _type_named(text: str) -> exp.DataType:
    return exp.DataType.build(text)


def text(value: str | None) -> Sql:
    return exp.null() if value is None else exp.Literal.string(value)


def number(value: int) -> Sql:
    return exp.Literal.number(value)


def is_nonzero_number(value: Sql) -> bool:
    return value.is_number and bool(value.to_py())


def moment(value: date) -> Sql:
    if not isinstance(value, datetime):
        return cast(text(value.isoformat()), "date")
    return cast(text(value.isoformat(" ")), "timestamptz" if value.tzinfo else "timestamp")


def count_rows() -> Sql:
    return exp.Count(this=exp.Star())
