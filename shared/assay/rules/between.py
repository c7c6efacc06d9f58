"""`between`: a row fails when its number, date or timestamp is outside the inclusive bounds."""

from datetime import datetime

from assay.checking.scope import Scope
from assay.fields import Text
from assay.rules._bounds import Bounds
from assay.rules.row import RowRule
from assay.sql import build
from assay.sql.build import Sql
from assay.sql.literals import bound_for, spell


class Kind(RowRule, Bounds):
    between: Text

    def subject(self) -> list[str]:
        return [self.between]

    def problem(self) -> str:
        words = ("before", "after") if isinstance(self.min or self.max, datetime) else ("below", "above")
        return f"whose {self.between} is {self.spelt_outside(*words)}"

    def condition(self, scope: Scope) -> Sql:
        column, outside = scope.column(self.between), []
        value = build.column(column.name)
        for bound, lower in ((self.min, True), (self.max, False)):
            if bound is not None:
                literal = bound_for(bound, column, scope.zone, lower=lower)
                if literal is None:
                    return scope.unsuited(column, f"which cannot be compared with {spell(bound)}")
                outside.append(value < literal if lower else value > literal)
        return build.any_of(*outside)
