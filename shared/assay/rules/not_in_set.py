"""`not_in_set`: a row fails when its value is inside the list."""

from assay.checking.scope import Scope
from assay.fields import Text
from assay.rules._membership import SetRule
from assay.sql.build import Sql


class Kind(SetRule):
    not_in_set: Text

    def subject(self) -> list[str]:
        return [self.not_in_set]

    def problem(self) -> str:
        return f"whose {self.not_in_set} is one of {self.spelt_values()}"

    def condition(self, scope: Scope) -> Sql:
        return self.member(scope)
