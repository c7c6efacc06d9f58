"""`reconcile`: judges the rows that are missing on either side, or different."""

from dataclasses import replace

from sqlglot import exp

from assay.checking.planner import Planner
from assay.checking.scope import Name, Scope
from assay.columns import Column, match_name
from assay.errors import RuleError
from assay.fields import Names
from assay.partitions import Key
from assay.results import Result
from assay.rules._keys import as_texts, paired
from assay.rules.base import Judge
from assay.rules.row import CountingRule
from assay.sql import build
from assay.sql.build import Sql, TableName

_SURPLUS = "_assay_surplus"  # how many more times a row stands here than there


class Kind(CountingRule):
    reconcile: TableName
    key: Names
    columns: Names | None = None

    def subject(self) -> list[str]:
        return [self.reconcile]

    def problem(self) -> str:
        return f"missing or different, compared with {self.reconcile}"

    def tables(self) -> list[Name]:
        return [*super().tables(), build.split_name(self.reconcile)]

    def _other(self, scope: Scope) -> Scope:
        name = build.split_name(self.reconcile)
        if scope.is_own(name):
            raise RuleError(f"'{self.reconcile}' means the rows under check; name the other table with its schema.")
        rows = scope.find(name)
        if scope.calendar:
            rows = rows.where(scope.calendar.holds(scope.warehouse, rows, scope.keys))
        return replace(scope, rows=rows)

    def _pairs(self, scope: Scope, other: Scope) -> list[tuple[Column, Column]]:
        shared = [name for name in scope.rows.names if match_name(name, other.rows.names)]
        ours = dict.fromkeys(scope.column(name) for name in (*self.key, *(self.columns or shared)))
        theirs = replace(other, table=self.reconcile)
        return [(column, theirs.column(column.name)) for column in ours]

    def _differences(self, scope: Scope, other: Scope, pairs: list[tuple[Column, Column]]) -> exp.Select:
        """Each distinct row that one side has more often than the other. Grouping treats NULLs as equal."""
        here: list[Sql] = []
        there: list[Sql] = []
        for own, theirs in pairs:
            if (values := paired(own, theirs)) is None:
                if scope.has_values(theirs, other.rows):
                    scope.unsuited(own, f"and {self.reconcile}.{theirs.name} holds {theirs.type}; give them one type")
                values = as_texts(own, theirs)
            here.append(build.named(values[0], own.name))
            there.append(build.named(values[1], own.name))
        sides = [
            build.select(
                [*scope.group, *values, build.named(build.number(sign), _SURPLUS)], side.source, self.filter(side)
            )
            for side, values, sign in ((scope, here, 1), (other, there, -1))
        ]
        row = [*scope.group, *(build.column(own.name) for own, _ in pairs)]
        surplus = exp.Sum(this=build.column(_SURPLUS))
        return build.select([*row, build.named(surplus, _SURPLUS)], build.union_all(sides), group=row).having(
            surplus.neq(0)
        )

    def plan(self, scope: Scope, planner: Planner) -> Judge:
        other = self._other(scope)
        pairs = self._pairs(scope, other)
        differences, surplus = self._differences(scope, other, pairs), build.column(_SURPLUS)
        key = [build.column(scope.column(name).name) for name in self.key]
        # A changed row stands once on each side, and counts once.
        sides = [exp.Sum(this=build.when(sign > 0, sign, build.number(0))) for sign in (surplus, -surplus)]
        worse = build.named(build.call("greatest", *sides), _SURPLUS)
        by_key = build.select([*scope.group, worse], differences, group=[*scope.group, *key])
        failing = planner.count_by(
            build.select([*scope.group, exp.Sum(this=surplus.copy())], by_key, group=scope.group)
        )
        checked = planner.count(self.filter(scope))

        side = build.named(build.when(surplus > 0, build.text(scope.table), build.text(self.reconcile)), "(only in)")
        rows = build.select([*scope.group, *(build.column(own.name) for own, _ in pairs), side], differences)
        hidden = {own.name for own, theirs in pairs if not scope.shows(own.name) or not other.shows(theirs.name)}
        evidence = self.evidence(scope, planner, rows.order_by(*key), lambda name: name not in hidden)

        def judge(partition: Key) -> Result:
            return self.verdict(
                scope, failing(partition), checked(partition), **evidence(partition, failing(partition))
            )

        return judge
