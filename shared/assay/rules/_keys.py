"""Looking rows up by key, for the rules that compare one set of rows with another."""

from collections.abc import Sequence

from sqlglot import exp

from assay.checking.scope import Scope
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
    return build.left_join(distinct, alias, on), build.is_set(build.column(f"{alias}_found"))


def alike(left: Column, right: Column) -> bool:
    """Whether engines agree on how to compare two columns' values."""
    return left.type == right.type or any({left.type, right.type} <= set(kinds) for kinds in (NUMERIC, TEMPORAL))
