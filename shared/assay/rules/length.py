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

    def _outside(self, scope: Scope, text: Sql) -> Sql:
        """A code point takes one to four bytes, so most values are cleared without counting theirs."""
        length, size, outside = build.call("length", text), scope.warehouse.byte_length(text), []
        if self.min is not None:
            outside.append(build.all_of(size and size < 4 * self.min, length < self.min))
        if self.max is not None:
            outside.append(build.all_of(size and size > self.max, length > self.max))
        return build.any_of(*outside)

    def condition(self, scope: Scope) -> Sql:
        return on_text(scope, self.length, lambda text: self._outside(scope, text))
