"""Looking rows up by key, for the rules that compare one set of rows with another."""

from collections.abc import Sequence

from sqlglot import exp

from assay.checking.scope import Scope, comparable
from assay.columns import NUMERIC, TEMPORAL, Column
from assay.sql import build
from assay.sql.build import Sql


def lookup(
    scope: Scope, key: Sequence[Sql], keys: exp.Select, alias: str, *, nulls_match: bool
) -> tuple[exp.Join, Sql]:
    """A join to the distinct rows of `keys`, and the condition that a row's key was found there."""
    fields = [f"{alias}_{index}" for index in range(len(key))]
    values = [build.named(value, field) for value, field in zip(keys.selects, fields, strict=True)]
    distinct = keys.select(*values, build.named(build.number(1), f"{alias}_found"), append=False).distinct()
    equal = scope.warehouse.same if nulls_match else lambda left, right: left.eq(right)
    on = build.all_of(*(equal(value, build.column(field)) for value, field in zip(key, fields, strict=True)))
    # Where a joined key cannot be NULL, testing the key itself lets engines plan an anti-join.
    witness = f"{alias}_found" if nulls_match else fields[0]
    return build.left_join(distinct, alias, on), build.is_set(build.column(witness))


def absent(key: Sequence[Sql], keys: exp.Select, alias: str) -> Sql:
    """The condition that no row of `keys` equals a row's key."""
    fields = [f"{alias}_{index}" for index in range(len(key))]
    named = keys.select(*map(build.named, keys.selects, fields), append=False)
    same = build.all_of(*(value.eq(build.column(field)) for value, field in zip(key, fields, strict=True)))
    return exp.Not(this=exp.Exists(this=build.select([build.number(1)], build.aliased(named, alias), same)))


def paired(left: Column, right: Column) -> tuple[Sql, Sql] | None:
    """Two columns as values that every engine compares alike; None where there are none.

    Against text, an integer counts as its digits: one stray word makes a file's column of identifiers text.
    """
    types = {left.type, right.type}
    if len(types) == 1 or types <= set(NUMERIC) or types <= set(TEMPORAL):
        return comparable(left), comparable(right)
    return as_texts(left, right) if types == {"text", "integer"} else None


def as_texts(left: Column, right: Column) -> tuple[Sql, Sql]:
    return build.cast(build.column(left.name), "text"), build.cast(build.column(right.name), "text")
