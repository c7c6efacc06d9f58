"""`matches`: a row fails when its whole value does not match an RE2 pattern."""

from typing import Annotated

from pydantic import AfterValidator

from assay.checking.scope import Scope
from assay.fields import Text
from assay.rules._text import on_text
from assay.rules.row import RowRule
from assay.sql import build
from assay.sql.build import Sql
from assay.sql.regex import check_pattern


class Kind(RowRule):
    matches: Text
    pattern: Annotated[Text, AfterValidator(check_pattern)]

    def subject(self) -> list[str]:
        return [self.matches]

    def problem(self) -> str:
        return f"whose {self.matches} does not match {self.pattern}"

    def condition(self, scope: Scope) -> Sql:
        return on_text(scope, self.matches, lambda text: build.negated(scope.warehouse.full_match(text, self.pattern)))
