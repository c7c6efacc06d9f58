"""What Assay needs of an engine: `Warehouse` to check, and `Store` to load and publish as well."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from assay.columns import Column
from assay.errors import QueryError, RuleError
from assay.fields import spell_duration
from assay.settings import duration_setting
from assay.sql import build
from assay.sql.build import Sql

if TYPE_CHECKING:
    import pyarrow as pa

    from assay.warehouse.duckdb import Engine as DuckDB


class Rows(NamedTuple):
    names: list[str]
    values: list[tuple[Any, ...]]

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.names, row, strict=True)) for row in self.values]


@dataclass(frozen=True)
class Relation:
    """Rows in an engine: a table or a query. `source` may hold more columns than `columns` shows."""

    source: exp.Table | exp.Query
    columns: tuple[Column, ...]
    sensitive: frozenset[str] = frozenset()
    computed: bool = False  # a view, whose every reading may be costly

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def table(self) -> exp.Table:
        """Of a relation that is known to be stored."""
        assert isinstance(self.source, exp.Table)
        return self.source

    def select(self) -> exp.Select:
        return build.select(map(build.column, self.names), self.source)

    def where(self, condition: Sql) -> "Relation":
        return replace(self, source=build.select([exp.Star()], self.source, condition))


class Warehouse(ABC):
    title: ClassVar[str]
    dialect: ClassVar[str]  # sqlglot's name for it
    anti_joins: ClassVar[bool] = False  # NOT EXISTS counts orphans faster than a left join does

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.timeout = duration_setting("ASSAY_QUERY_TIMEOUT", "1h")

    @classmethod
    @abstractmethod
    def connect(cls, url: str, *, write: bool, wait: float | None) -> AbstractContextManager[Self]:
        """Raises WarehouseError, without the password."""

    @abstractmethod
    def find(self, *parts: str) -> Relation | None:
        """A table or view by its exact name, else by the one name that differs only in case."""

    @abstractmethod
    def tables(self, *schema: str) -> list[str]:
        """The names of a schema's tables and views."""

    @abstractmethod
    def describe(self, query: exp.Query) -> tuple[Column, ...]: ...

    @abstractmethod
    def fetch(self, query: exp.Query) -> Rows:
        """A small result. Raises QueryError where the connection is still usable, and else WarehouseError."""

    @abstractmethod
    def stream(self, query: exp.Query) -> Iterator[Sequence[tuple[Any, ...]]]:
        """A result of any size, a page of rows at a time."""

    @abstractmethod
    def snapshot(self, timezone: str) -> AbstractContextManager[None]:
        """Within it, reads agree with each other as far as the engine can promise, and local time is `timezone`."""

    @abstractmethod
    def full_match(self, value: Sql, pattern: str) -> Sql:
        """Whether the whole value matches an RE2 pattern, as RE2 means it."""

    def sweeps(self, share: float) -> bool:
        """Whether to fetch whole failing rows while counting them, where rules read this share of the columns."""
        return False

    def filters_by_dictionary(self, rows: Relation) -> bool:
        """Whether a filter on one text column of this stored table costs next to nothing where values repeat."""
        return False

    def byte_length(self, text: Sql) -> Sql | None:
        """None unless that is known without reading the text."""
        return None

    def fingerprint(self, key: Sequence[Sql], columns: Sequence[Column]) -> Sql | None:
        """A number, never NULL, that equal keys share. None unless sorting such numbers beats grouping the keys."""
        return None

    def grouped_by(self, key: Sequence[Sql], columns: Sequence[Column]) -> list[Sql]:
        """What to GROUP BY for a key's groups: the key, after any values that follow from it and compare faster."""
        return list(key)

    def runs_abreast(self, queries: Sequence[exp.Query]) -> bool:
        """Whether these queries for `fetch_grouped` would keep more cores busy as one UNION ALL."""
        return False

    def fetch_grouped(self, query: exp.Query, *, abreast: bool) -> Rows:
        """`fetch`, for a query that may make about as many groups as there are rows, or for several `abreast`."""
        return self.fetch(query)

    def without_nan(self, value: Sql, column: Column) -> Sql | None:
        """The value with NaN read as NULL; None where the column cannot hold NaN."""
        if column.type != "float":
            return None
        return exp.Nullif(this=value, expression=build.cast(build.text("NaN"), self.type_of(column)))

    def same(self, left: Sql, right: Sql) -> Sql:
        """Equality for a join, in which NULL equals NULL."""
        return exp.NullSafeEQ(this=left.copy(), expression=right.copy())

    def wall_time(self, instant: Sql, zone: str) -> Sql:
        """What clocks in `zone` showed at an instant, as a timestamp without a zone."""
        return exp.paren(exp.AtTimeZone(this=instant.copy(), zone=build.text(zone)))

    def instant(self, wall_time: Sql, zone: str) -> Sql:
        """The inverse of `wall_time`."""
        return exp.paren(exp.AtTimeZone(this=wall_time.copy(), zone=build.text(zone)))

    def adapt(self, tree: Sql, dialect: str) -> Sql:
        """Mends users' SQL, written in `dialect`, where translation alone would change its meaning."""
        return tree

    def modified(self, table: exp.Table) -> datetime | None:
        """When a table that Assay did not write last changed."""
        raise RuleError(f"{self.title} does not record when a table changed; give `freshness` a timestamp column.")

    def type_of(self, column: Column) -> exp.DataType:
        """The engine's own spelling of a type, which must not be translated."""
        return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=column.native)

    def sql(self, tree: Sql) -> str:
        try:
            return tree.sql(self.dialect, unsupported_level=ErrorLevel.RAISE)
        except SqlglotError as error:
            raise RuleError(f"This SQL cannot be translated for {self.title}: {error}") from None

    def timed_out(self) -> QueryError:
        return QueryError(f"Cancelled past the time-out of {spell_duration(self.timeout)} (ASSAY_QUERY_TIMEOUT).")

    def arrow(self, relation: Relation) -> "pa.RecordBatchReader":
        from assay.warehouse._arrow import read_batches

        return read_batches(self, relation)

    def count(self, relation: Relation) -> int:
        return int(self.fetch(build.select([build.count_rows()], relation.source)).values[0][0])


class Store(Warehouse):
    @abstractmethod
    def execute(self, statement: Sql) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing. Inside a `snapshot`, nothing is visible to others until that ends."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[None]:
        """Excludes every other holder of `name`, and ends with the process that holds it."""

    @abstractmethod
    def snapshot(self, timezone: str, *, write: bool = False, pin: exp.Table | None = None) -> Any:
        """As for any warehouse. The shape of `pin` cannot change meanwhile."""

    @abstractmethod
    def set_timezone(self, zone: str) -> None:
        """For the rest of the session."""

    @abstractmethod
    def ensure_schema(self, name: str) -> None: ...

    @abstractmethod
    def stage(self, table: exp.Table, scratch: "DuckDB", rows: Relation) -> None:
        """Creates a working table from rows in a scratch DuckDB database."""

    @abstractmethod
    def row_hash(self, values: Sequence[Sql]) -> Sql:
        """A 64-bit hash of a row."""

    def create(self, table: exp.Table, query: exp.Query, *, working: bool = False) -> None:
        """A `working` table need not survive a crash of the server."""
        self.execute(exp.Create(this=table.copy(), kind="TABLE", expression=query.copy()))

    def drop(self, table: exp.Table) -> None:
        self.execute(exp.Drop(tables=[table.copy()], kind="TABLE", exists=True))

    def delete(self, table: exp.Table, where: Sql | None = None) -> None:
        self.execute(exp.delete(table, where))

    def insert(self, table: exp.Table, names: Sequence[str], rows: Sql) -> None:
        target = exp.Schema(this=table.copy(), expressions=[build.name(name) for name in names])
        self.execute(exp.Insert(this=target, expression=rows.copy()))

    def analyze(self, table: exp.Table) -> None:
        """Tells the engine's planner about rows just written, where it would not know of them."""

    def replace(self, table: Relation, rows: Relation) -> None:
        """Gives a table new rows and their shape, in place, so that its views, grants and readers are undisturbed."""
        assert isinstance(table.source, exp.Table)
        self.delete(table.source)
        old = {column.name: column for column in table.columns}
        for column in rows.columns:
            if column.name not in old:
                self.add_column(table.source, column)
            elif old[column.name].native != column.native:
                self.retype_column(table.source, column, using=exp.null())
        for name in old.keys() - set(rows.names):
            self._alter(table.source, exp.Drop(tables=[build.column(name)], kind="COLUMN"))
        self.insert(table.source, rows.names, rows.select())

    def add_column(self, table: exp.Table, column: Column) -> None:
        self._alter(table, exp.ColumnDef(this=build.name(column.name), kind=self.type_of(column)))

    def retype_column(self, table: exp.Table, column: Column, using: Sql | None = None) -> None:
        value = build.cast(build.column(column.name) if using is None else using, self.type_of(column))
        self._alter(table, exp.AlterColumn(this=build.name(column.name), dtype=self.type_of(column), using=value))

    def _alter(self, table: exp.Table, action: Sql) -> None:
        self.execute(exp.Alter(this=table.copy(), kind="TABLE", actions=[action]))
