"""`python`: judges what a function says of the rows as a DataFrame."""

from typing import Any

from pydantic import Field

from assay.checking.planner import Planner
from assay.checking.privacy import HIDDEN
from assay.checking.scope import Scope
from assay.checking.values import as_json
from assay.errors import AssayError, RuleError, scrub
from assay.partitions import Key
from assay.results import Result
from assay.rules.base import Judge
from assay.rules.row import CountingRule
from assay.sources import import_function


class Kind(CountingRule):
    per_partition = True

    python: str = Field(pattern=r"^[\w.]+:\w+$")

    def subject(self) -> list[str]:
        return [self.python.partition(":")[2]]

    def problem(self) -> str:
        return f"rejected by {self.python}"

    def plan(self, scope: Scope, planner: Planner) -> Judge:
        try:
            function = import_function(self.python, self._base)
        except AssayError as error:
            raise RuleError(str(error)) from None
        rows = self.filtered(scope)

        def judge(_: Key) -> Result:
            frame = scope.warehouse.arrow(rows).read_all().to_pandas()
            try:
                said = function(frame.copy(deep=False))
            except AssertionError as error:
                said = False, str(error)
            except (Exception, SystemExit) as error:
                detail = "" if rows.sensitive else f": {scrub(error)}"
                raise RuleError(f"{self.python} raised {type(error).__name__}{detail}") from None
            return self._understood(said, frame, scope)

        return judge

    def _understood(self, said: Any, frame: Any, scope: Scope) -> Result:
        import pandas as pd

        if isinstance(said, pd.Series) and pd.api.types.is_bool_dtype(said) and len(said) == len(frame):
            said = frame[~said.fillna(True).to_numpy(dtype=bool)]
        if isinstance(said, pd.DataFrame):
            head = said.head(self.sample_size(scope)).astype(object)
            safe = set(scope.rows.names) - scope.rows.sensitive if scope.rows.sensitive else set(head.columns)
            sample = [
                {str(name): as_json(cell) if name in safe else HIDDEN for name, cell in row.items()}
                for row in head.where(head.notna(), None).to_dict("records")
            ]
            return self.verdict(scope, len(said), len(frame), sample=sample)
        passed, message = said if isinstance(said, tuple) and len(said) == 2 else (said, None)
        if not pd.api.types.is_bool(passed):
            raise RuleError(
                f"{self.python} returned {type(said).__name__}; expected a bool, a (bool, message) pair, "
                "a bool Series with a value for each row, or a DataFrame of failing rows."
            )
        if scope.rows.sensitive or not message:
            message = None if passed else f"{self.python} rejected the rows."
        status = "pass" if passed else "warn" if self.warn_above and not self.fail_above else "fail"
        return self.result(scope.table, status, checked_rows=len(frame), message=as_json(message))  # type: ignore[arg-type]
