"""`sql`: a row fails when a query returns it."""

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from assay.checking.binding import bind
from assay.checking.planner import Planner
from assay.checking.privacy import shown_by
from assay.checking.scope import Scope, comparable
from assay.errors import RuleError
from assay.rules._keys import lookup
from assay.rules.base import Judge, Query, short_hash
from assay.rules.row import Flag, RowRule
from assay.sql import build
from assay.sql.build import Sql
from assay.sql.parsing import parse_query


class Kind(RowRule):
    per_partition = True

    sql: Query

    def subject(self) -> list[str]:
        return [short_hash(self.sql)]

    def problem(self) -> str:
        return "returned by the query"

    def trees(self) -> Iterator[Sql]:
        yield from super().trees()
        yield parse_query(self.sql, self._dialect)

    def _query(self, scope: Scope) -> exp.Query:
        written = parse_query(self.sql, self._dialect)
        if written.find(exp.Pivot) and self.reads_sensitive(scope):
            raise RuleError("PIVOT turns values into column names, so it cannot read a table with sensitive columns.")
        query = bind(written, self._dialect, scope, own=self.filtered(scope))
        assert isinstance(query, exp.Query)
        return query

    def condition(self, scope: Scope) -> Flag:
        """For setting rows aside. Rows have no identity but their values, so identical ones go together."""
        query = self._query(scope)
        if not set(scope.rows.names) <= {column.name for column in scope.warehouse.describe(query)}:
            raise RuleError(f"To set rows aside, the query must return all columns of {scope.table}: SELECT *.")
        key = [comparable(column) for column in scope.rows.columns]
        join, found = lookup(scope, key, build.select(key, query), self.join_alias(), nulls_match=True)
        return Flag(found, (join,))

    def plan(self, scope: Scope, planner: Planner) -> Judge:
        query = self._query(scope)
        if self.quarantine:
            return super().plan(scope, planner)
        checked = planner.count(self.filter(scope))
        plain = Planner(replace(scope, calendar=None))  # the query's rows carry no partition
        failing = plain.count_by(build.select([build.count_rows()], query))
        evidence = self.evidence(scope, plain, query, shown_by(parse_query(self.sql, self._dialect), scope))
        return lambda key: self.verdict(scope, failing(None), checked(key), **evidence(None, failing(None)))
