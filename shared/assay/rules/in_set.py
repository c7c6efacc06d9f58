"""`in_set`: a row fails when its value is outside the list."""

from assay.checking.scope import Scope
from assay.fields import Text
from assay.rules._membership import SetRule
from assay.sql import build
from assay.sql.build import Sql


class Kind(SetRule):
    in_set: Text

    def subject(self) -> list[str]:
        return [self.in_set]

    def problem(self) -> str:
        return f"whose {self.in_set} is not one of {self.spelt_values()}"

    def condition(self, scope: Scope) -> Sql:
        return build.negated(self.member(scope))
