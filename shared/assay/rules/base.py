"""What every rule has: its common keys, its name, its SQL and the shape of its verdict."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, StrictBool, ValidationInfo, model_validator

from assay.checking.binding import bind, relations_named
from assay.checking.planner import Planner
from assay.checking.scope import Name, Scope
from assay.fields import Strict, Text
from assay.partitions import Key
from assay.results import Result, Status
from assay.sql import build
from assay.sql.build import Sql
from assay.sql.parsing import parse_expression, parse_query, stored_tables, table_parts
from assay.warehouse import Relation

Judge = Callable[[Key], Result]
MAX_SAMPLE = 1000


def _dialect(info: ValidationInfo) -> str:
    return (info.context or {}).get("dialect", "duckdb")


def _expression(text: str, info: ValidationInfo) -> str:
    parse_expression(text, _dialect(info))
    return text


def _query(text: str, info: ValidationInfo) -> str:
    parse_query(text, _dialect(info))
    return text


Expression = Annotated[Text, AfterValidator(_expression)]
Query = Annotated[Text, AfterValidator(_query)]


def short_hash(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:8]


class Rule(Strict):
    """A kind declares its own key as its first field, under an alias where Python or pydantic has taken the name."""

    per_partition: ClassVar[bool] = False  # it cannot answer for several partitions in one query

    given_name: Annotated[Text, Field(min_length=1, max_length=200)] | None = Field(None, alias="name")
    description: Text | None = None
    where: Expression | None = None
    severity: Literal["warn", "fail"] = "fail"
    blocking: StrictBool = True
    sample: int = Field(5, ge=0, le=MAX_SAMPLE, strict=True)
    scope: Literal["partition", "table"] = "partition"

    _dialect: str = PrivateAttr("duckdb")
    _base: Path = PrivateAttr(Path())

    @model_validator(mode="after")
    def _remember_file(self, info: ValidationInfo) -> Self:
        self._dialect, self._base = _dialect(info), (info.context or {}).get("base", Path())
        return self

    @classmethod
    def entries(cls, entry: dict[str, Any]) -> list[dict[str, Any]]:
        """The rules that one entry of a rule file stands for."""
        return [entry]

    @property
    def kind(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    @property
    def name(self) -> str:
        return re.sub(r"[\x00-\x1f\x7f]", " ", self.given_name or "_".join([self.kind, *self.subject()]))

    def subject(self) -> list[str]:
        """What follows the kind in the default name."""
        return []

    def plan(self, scope: Scope, planner: Planner) -> Judge:
        """Asks the planner for what the verdict needs, and reads no answer until the judge is called."""
        raise NotImplementedError

    @property
    def stops_publishing(self) -> bool:
        return self.blocking and self.severity == "fail"

    @property
    def judges_whole(self) -> bool:
        return self.scope == "table"

    def without_quarantine(self) -> "Rule":
        return self

    def trees(self) -> Iterator[Sql]:
        """The user's SQL in this rule."""
        if self.where is not None:
            yield parse_expression(self.where, self._dialect)

    def tables(self) -> list[Name]:
        """The tables that this rule names."""
        return [table_parts(table) for tree in self.trees() for table in stored_tables(tree)]

    def groups(self, scope: Scope) -> bool:
        """Whether one query can judge many partitions. Not where the table's own name must mean just one."""
        if scope.calendar is None:
            return True
        return not self.per_partition and not any(map(scope.is_own, self.tables()))

    def reads_sensitive(self, scope: Scope) -> bool:
        return any(relation.sensitive for relation in relations_named(self.tables(), scope))

    def bound(self, expression: str, scope: Scope) -> Sql:
        return bind(parse_expression(expression, self._dialect), self._dialect, scope)

    def filter(self, scope: Scope) -> Sql | None:
        return None if self.where is None else self.bound(self.where, scope)

    def filtered(self, scope: Scope) -> Relation:
        """The rows that `where` leaves."""
        if self.where is None:
            return scope.rows
        return replace(
            scope.rows, source=build.select(map(build.column, scope.rows.names), scope.source, self.filter(scope))
        )

    def sample_size(self, scope: Scope) -> int:
        return self.sample if scope.sample is None else scope.sample

    def result(self, table: str, status: Status, **facts: Any) -> Result:
        status = "warn" if status == "fail" and self.severity == "warn" else status
        facts |= {"kind": self.kind, "blocking": self.stops_publishing, "of_whole_table": self.judges_whole}
        return Result(table, self.name, status, **facts)
