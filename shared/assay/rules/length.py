"""`length`: a row fails when its length in code points is outside the bounds."""

from assay.checking.scope import Scope
from assay.fields import Text
from assay.rules._bounds import Counts
from assay.rules._text import on_text
from assay.rules.row import RowRule
from assay.sql import build
from assay.sql.build import Sql


class Kind(RowRule, Counts):
    length: Text

    def subject(self) -> list[str]:
        return [self.length]

    def problem(self) -> str:
        return f"whose {self.length} has {self.spelt_outside('fewer than', 'more than')} characters"

    def _outside(self, text: Sql) -> Sql:
        length = build.call("length", text)
        short = [] if self.min is None else [length < build.number(self.min)]
        long = [] if self.max is None else [length > build.number(self.max)]
        return build.any_of(*short, *long)

    def condition(self, scope: Scope) -> Sql:
        return on_text(scope, self.length, self._outside)
