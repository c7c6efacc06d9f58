"""`row_count`: judges the number of rows."""

from assay.checking.planner import Planner
from assay.checking.scope import Scope
from assay.checking.values import counted
from assay.partitions import Key
from assay.results import Result
from assay.rules._bounds import Counts
from assay.rules.base import Judge, Rule


class Kind(Rule):
    row_count: Counts

    def plan(self, scope: Scope, planner: Planner) -> Judge:
        count, bounds = planner.count(self.filter(scope)), self.row_count

        def judge(key: Key) -> Result:
            rows = count(key)
            inside = (bounds.min or 0) <= rows and (bounds.max is None or rows <= bounds.max)
            message = None if inside else f"{counted(rows, 'row')}; expected {bounds.spelt_bounds()}."
            return self.result(
                scope.table, "pass" if inside else "fail", checked_rows=rows, value=rows, message=message
            )

        return judge
