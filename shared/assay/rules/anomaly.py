"""`anomaly`: judges an SQL aggregate against its own history."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from assay.anomalies.series import Settings, Verdict, is_number, judge_partitions, judge_table
from assay.checking.planner import Answer, Planner
from assay.checking.privacy import reveals
from assay.checking.scope import Scope
from assay.checking.values import as_json_number
from assay.errors import RuleError
from assay.history import Point
from assay.partitions import Key
from assay.results import Result
from assay.rules.base import Expression, Judge, Rule, short_hash
from assay.sql.build import Sql
from assay.sql.literals import as_number
from assay.sql.parsing import parse_expression


def _share(value: Any) -> float:
    written = str(value).strip()
    number = as_number(written.removesuffix("%"))
    if number is None or not 0 <= number < 100 or (number and not written.endswith("%")):
        raise ValueError(f"'{written}' is not a percentage below 100%, such as 5%.")
    return float(number / 100)


Share = Annotated[float, PlainValidator(_share), WithJsonSchema({"type": ["string", "integer"]})]


def _spelt(number: float, like: float) -> str:
    if isinstance(like, int):
        return f"{number:,.0f}"
    return f"{number:,.1f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


class Kind(Rule):
    anomaly: Expression
    severity: Literal["warn", "fail"] = "warn"
    deviations: float = Field(Settings.deviations, gt=0, le=100)
    tolerance: Share = Field(f"{Settings.tolerance:.0%}", validate_default=True)

    def subject(self) -> list[str]:
        return [short_hash(self.anomaly)]

    def trees(self) -> Iterator[Sql]:
        yield from super().trees()
        yield parse_expression(self.anomaly, self._dialect)

    def _number(self, value: Any) -> float | None:
        if value is not None and (isinstance(value, bool) or not isinstance(value, int | float | Decimal)):
            kind = "text" if isinstance(value, str) else type(value).__name__
            raise RuleError(f"{self.anomaly} gives {kind}, and an anomaly rule needs a number.")
        number = as_json_number(value)
        return number if is_number(number) else None

    def _verdicts(self, scope: Scope, measured: Answer) -> dict[Any, Verdict]:
        def past(limit: int, before: str | None) -> Sequence[Point]:
            return scope.history.points(self.name, limit=limit, before=before) if scope.history else ()

        settings = Settings(self.deviations, self.tolerance, only_warns=self.severity == "warn")
        values: dict[Any, float] = {
            key: number for key in scope.keys if (number := self._number(measured(key))) is not None
        }
        if scope.calendar:
            return judge_partitions(values, scope.calendar, past, settings)
        if scope.history is None:
            return {None: Verdict(note="there is no history to judge it by outside a run")}
        return {None: judge_table(values[None], scope.now, scope.version, scope.zone, past, settings)}

    def _message(self, value: float, verdict: Verdict) -> str | None:
        if verdict.note:
            return f"{self.anomaly} is {_spelt(value, value)}; {verdict.note}."
        if not verdict.unusual or verdict.expected is None:
            return None
        low, high = verdict.expected
        if isinstance(value, int) and high - low >= 1:
            low, high = math.ceil(low), math.floor(high)
        like = value if low == int(low) and high == int(high) else 0.0
        expected = _spelt(low, like) if low == high else f"from {_spelt(low, like)} to {_spelt(high, like)}"
        return f"{self.anomaly} is {_spelt(value, value)}; expected {expected}."

    def plan(self, scope: Scope, planner: Planner) -> Judge:
        if reveals(parse_expression(self.anomaly, self._dialect), scope):
            raise RuleError(f"{self.anomaly} may tell of a sensitive column, so no history of it is kept. Use a count.")
        if not self.groups(scope):
            raise RuleError("An anomaly rule on partitions cannot read its own table in a subquery.")
        where = self.filter(scope)
        checked, measured = planner.count(where), planner.aggregate(self.bound(self.anomaly, scope), where)
        verdicts = cache(lambda: self._verdicts(scope, measured))

        def judge(key: Key) -> Result:
            value = self._number(measured(key))
            if value is None:
                message = f"{self.anomaly} has no finite value."
                return self.result(scope.table, "fail", checked_rows=checked(key), message=message)
            verdict = verdicts()[key]
            facts = {"value": value, "expected": verdict.expected, "message": self._message(value, verdict)}
            return self.result(scope.table, "fail" if verdict.unusual else "pass", checked_rows=checked(key), **facts)

        return judge
