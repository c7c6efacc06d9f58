"""`not_null`: a row fails when the column is missing."""

from typing import Any

from assay.checking.scope import Scope
from assay.fields import Names, as_written
from assay.rules.row import RowRule
from assay.sql import build
from assay.sql.build import Sql


class Kind(RowRule):
    not_null: Names

    @classmethod
    def entries(cls, entry: dict[str, Any]) -> list[dict[str, Any]]:
        columns, name = entry["not_null"], entry.get("name")
        if not isinstance(columns, list | tuple) or len(columns) < 2:
            return [entry]
        return [entry | {"not_null": [c], "name": name and f"{name}_{as_written(c)}"} for c in columns]

    def subject(self) -> list[str]:
        return self.not_null

    def problem(self) -> str:
        return f"with no {self.not_null[0]}"

    def condition(self, scope: Scope) -> Sql:
        return build.is_null(build.column(scope.column(self.not_null[0]).name))
