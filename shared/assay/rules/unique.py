"""`unique`: a row fails when another row has its key."""

from dataclasses import replace

from sqlglot import exp

from assay.checking.planner import Answer, Planner
from assay.checking.scope import Scope, comparable
from assay.fields import Names
from assay.rules._keys import lookup
from assay.rules.row import Flag, RowRule
from assay.sql import build
from assay.sql.build import Sql


class Kind(RowRule):
    compares_rows = True

    unique: Names

    def subject(self) -> list[str]:
        return self.unique

    def problem(self) -> str:
        return f"with a repeated {', '.join(self.unique)}"

    def _key(self, scope: Scope) -> list[Sql]:
        return [comparable(scope.column(name)) for name in self.unique]

    def condition(self, scope: Scope) -> Flag:
        key = self._key(scope)
        repeated: Sql = exp.Window(this=build.count_rows(), partition_by=self._key(scope)) > 1
        joins: tuple[exp.Join, ...] = ()
        if scope.others is not None and self.across(scope):
            stored = replace(scope, rows=scope.others, calendar=None)
            keys = build.select(key, stored.source, self.filter(stored))
            join, found = lookup(scope, key, keys, self.join_alias(), nulls_match=len(key) > 1)
            repeated, joins = build.any_of(repeated, found), (join,)
        return Flag(build.all_of(build.any_of(*map(build.is_set, key)), repeated), joins)

    def count(self, scope: Scope, planner: Planner, flag: Flag) -> Answer:
        """Grouping by the key reads only its columns, where the window sorts whole rows."""
        if flag.joins or (scope.calendar and self.scope == "table"):
            return super().count(scope, planner, flag)
        key = self._key(scope)
        judged = build.all_of(self.filter(scope), build.any_of(*map(build.is_set, key)))
        size = build.named(build.count_rows(), "_assay_size")
        repeats = build.select([*scope.group, size], scope.source, judged, group=[*scope.group, *key])
        total = exp.Sum(this=build.column("_assay_size"))
        return planner.count_by(
            build.select([*scope.group, total], repeats.having(build.count_rows() > 1), group=scope.group)
        )
