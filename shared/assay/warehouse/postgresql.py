"""Postgres, through psycopg 3. A borrowed psycopg2 connection can be checked through as well."""

import hashlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import psycopg
from sqlglot import exp

from assay.columns import Column, match_name
from assay.errors import AssayError, DataError, QueryError, WarehouseError, scrub
from assay.settings import duration_setting
from assay.sql import build
from assay.sql.build import Sql
from assay.warehouse import _postgres_cursor, _postgres_sql
from assay.warehouse._postgres_types import as_stored, as_text, portable
from assay.warehouse.base import Relation, Rows, Store

if TYPE_CHECKING:
    from assay.warehouse.duckdb import Engine as DuckDB

_IDLE = 0  # a connection's transaction status, in both drivers
_TABLES = """
    SELECT n.nspname, c.relname, c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND (%(name)s::text IS NULL OR lower(c.relname) = lower(%(name)s))
      AND coalesce(lower(n.nspname) = lower(%(schema)s), pg_table_is_visible(c.oid) AND n.nspname <> 'pg_catalog')
    ORDER BY n.nspname = %(schema)s DESC"""
_COLUMNS = """
    SELECT a.attname, format_type(a.atttypid, a.atttypmod), format_type(b.oid, NULL), b.typtype = 'e'
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    WHERE a.attrelid = %(table)s AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
_TYPES = "SELECT oid::bigint, format_type(oid, NULL), typtype = 'e' FROM pg_type WHERE oid::bigint = ANY(%(oids)s)"


def _milliseconds(limit: timedelta) -> str:
    """Within what Postgres takes, where 0 would mean no limit."""
    return str(min(max(1, int(limit.total_seconds() * 1000)), 2**31 - 1))


class Engine(Store):
    title = "Postgres"
    dialect = "postgres"
    anti_joins = True

    @classmethod
    @contextmanager
    def connect(cls, url: str, *, write: bool, wait: float | None) -> Iterator[Self]:
        plain = re.sub(r"^[\w+]+://", "postgresql://", url)
        try:
            options: dict[str, Any] = {"connect_timeout": 10, "application_name": "assay", "client_encoding": "utf8"}
            options |= psycopg.conninfo.conninfo_to_dict(plain)
            if "@" in str(options.get("host")):
                raise psycopg.ProgrammingError("write an @ in the password as %40")
            connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            raise WarehouseError(scrub(f"Cannot reach the warehouse {url}: {cause}", url)) from None
        try:
            engine = cls(connection)
            engine._configure(local=False)
            with suppress(QueryError):  # from version 14: a killed client's query ends, and frees its locks
                engine._run("SET client_connection_check_interval = 1000")
            yield engine
        finally:
            connection.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            diagnosis = getattr(error, "diag", None)
            if diagnosis is None:
                raise
            state, cause = diagnosis.sqlstate or "", diagnosis.message_primary or " ".join(str(error).split())
            if self.connection.closed:
                raise WarehouseError(f"The connection to the Postgres warehouse was lost: {scrub(cause)}") from None
            if state == "57014" and "timeout" in cause:
                raise self.timed_out() from None
            if state == "55P03":
                raise QueryError(
                    "Timed out waiting for a lock that another session holds (ASSAY_LOCK_TIMEOUT)."
                ) from None
            if state == "2BP01" or "used by a view" in cause:
                raise QueryError(f"{cause}: {diagnosis.message_detail}") from None
            raise (QueryError if state.startswith(("42", "0A", "25", "3F")) else DataError)(cause) from None

    def _run(self, statement: str, **parameters: Any) -> Any:
        with self._guarded():
            return _postgres_cursor.execute(self.connection, statement, parameters or None)

    def _configure(self, *, local: bool, **more: str) -> None:
        settings = {
            "statement_timeout": _milliseconds(self.timeout),
            "lock_timeout": _milliseconds(duration_setting("ASSAY_LOCK_TIMEOUT", "10m")),
            "standard_conforming_strings": "on",  # literals are written on this understanding
            "DateStyle": "ISO, YMD",
            "extra_float_digits": "3",  # below 1, floats would be read rounded
            **more,
        }
        self._run("; ".join(f"SET {'LOCAL ' * local}{k} = {self.sql(build.text(v))}" for k, v in settings.items()))

    @contextmanager
    def _block(self, *, keep: bool, begin: str = "BEGIN") -> Iterator[None]:
        """A transaction, or a savepoint inside one. It is rolled back unless `keep`."""
        idle = self.connection.info.transaction_status == _IDLE
        own = idle and self.connection.autocommit
        self._run(begin if own else "SAVEPOINT assay")
        try:
            yield
            if keep:
                self._run("COMMIT" if own else "RELEASE assay")
        except BaseException:
            keep = False
            raise
        finally:
            if not keep and not self.connection.closed:
                self._run("ROLLBACK" if own else "ROLLBACK TO assay; RELEASE assay")
                if idle and not own:
                    self.connection.rollback()

    def _read(self, statement: str, **parameters: Any) -> Any:
        with self._block(keep=False):
            self._run("SET LOCAL transaction_read_only = on")
            return self._run(statement, **parameters)

    def find(self, *parts: str) -> Relation | None:
        if len(parts) > 2 and parts[0] != self.connection.info.dbname:
            return None
        found = self._read(_TABLES, schema=parts[-2] if len(parts) > 1 else None, name=parts[-1]).fetchall()
        chosen = match_name(parts[-1], {name for _, name, _ in found})
        if chosen is None:
            return None
        schema, name, oid = next(row for row in found if row[1] == chosen)
        fields = self._read(_COLUMNS, table=oid).fetchall()
        columns = tuple(Column(field, portable(base, enum), native) for field, native, base, enum in fields)
        return Relation(build.table(schema, name), columns)

    def tables(self, *schema: str) -> list[str]:
        return sorted(row[1] for row in self._read(_TABLES, schema=schema[-1] if schema else None, name=None))

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        fields = self._read(self.sql(build.select([exp.Star()], query).limit(0))).description
        types = {oid: rest for oid, *rest in self._read(_TYPES, oids=[field.type_code for field in fields])}
        return tuple(Column(f.name, portable(*types[f.type_code]), types[f.type_code][0]) for f in fields)

    def fetch(self, query: exp.Query) -> Rows:
        cursor = self._read(self.sql(query))
        with self._guarded():
            return Rows([field.name for field in cursor.description], cursor.fetchall())

    def stream(self, query: exp.Query) -> Iterator[Sequence[tuple[Any, ...]]]:
        with self._block(keep=False), self._guarded():
            self._run("SET LOCAL transaction_read_only = on")
            self._run(f"DECLARE assay_rows NO SCROLL CURSOR FOR {self.sql(query)}")
            yield from iter(lambda: self._run("FETCH 10000 FROM assay_rows").fetchall(), [])

    @contextmanager
    def snapshot(self, timezone: str, *, write: bool = False, pin: exp.Table | None = None) -> Iterator[None]:
        with self._repeatable(), self._block(keep=write, begin="BEGIN ISOLATION LEVEL REPEATABLE READ"):
            self._configure(local=True, TimeZone=timezone)
            if pin is not None:  # before the first query: a table rewritten after a snapshot began reads as empty
                self._run(f"LOCK TABLE {self.sql(pin)} IN ACCESS SHARE MODE")
            yield

    @contextmanager
    def _repeatable(self) -> Iterator[None]:
        """A borrowed connection that opens transactions by itself must be told first what kind this one is."""
        if self.connection.autocommit or self.connection.info.transaction_status != _IDLE:
            yield
            return
        try:
            self._run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield
        finally:
            if not self.connection.closed:
                self.connection.rollback()

    def full_match(self, value: Sql, pattern: str) -> Sql:
        return _postgres_sql.matches(value, pattern, whole=True)

    def sweeps(self, share: float) -> bool:
        return True

    def byte_length(self, text: Sql) -> Sql | None:
        return build.call("octet_length", text)

    def grouped_by(self, key: Sequence[Sql], columns: Sequence[Column]) -> list[Sql]:
        return [build.call("hashtext", key[0]), *key] if columns[0].type == "text" else list(key)

    def runs_abreast(self, queries: Sequence[exp.Query]) -> bool:
        """A join spreads over the workers by itself, but a key's groups all end in one process."""
        return sum(query.find(exp.Having) is not None for query in queries) > 1

    def fetch_grouped(self, query: exp.Query, *, abreast: bool) -> Rows:
        """A hash table of that many groups spills, and then takes up to three times as long as a sort."""
        with self._block(keep=False):
            self._run("SET LOCAL enable_hashagg = off; SET LOCAL jit = off")
            if abreast:  # workers then take a branch each, instead of sharing each scan
                self._run("SET LOCAL min_parallel_table_scan_size = '5TB'")
            return self.fetch(query)

    def without_nan(self, value: Sql, column: Column) -> Sql | None:
        return exp.Nullif(this=value, expression=build.text("NaN")) if column.type in ("float", "decimal") else None

    def same(self, left: Sql, right: Sql) -> Sql:
        """Arrays compare NULLs as equal and can be hashed; IS NOT DISTINCT FROM forces a nested loop."""
        return exp.array(left).eq(exp.array(right))

    def adapt(self, tree: Sql, dialect: str) -> Sql:
        return _postgres_sql.from_duckdb(tree) if dialect == "duckdb" else tree

    def execute(self, statement: Sql) -> None:
        with self._block(keep=True):
            self._run(self.sql(statement))

    def transaction(self) -> Any:
        return self._block(keep=True)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        key = int.from_bytes(hashlib.sha256(f"assay {name}".encode()).digest()[:8], signed=True)
        with self._block(keep=True):
            self._run("SET LOCAL statement_timeout = 0")
            self._run("SELECT pg_advisory_lock(%(key)s)", key=key)
        try:
            yield
        finally:
            with suppress(AssayError):  # a lost connection has given it up already
                self._run("SELECT pg_advisory_unlock(%(key)s)", key=key)

    def set_timezone(self, zone: str) -> None:
        self._configure(local=False, TimeZone=zone)

    def ensure_schema(self, name: str) -> None:
        """CREATE SCHEMA IF NOT EXISTS needs the right to create one, even where it exists."""
        if not self._read("SELECT 1 FROM pg_namespace WHERE nspname = %(name)s", name=name).fetchall():
            self.execute(exp.Create(this=exp.Table(db=build.name(name)), kind="SCHEMA"))

    def create(self, table: exp.Table, query: exp.Query, *, working: bool = False) -> None:
        unlogged = exp.Properties(expressions=[exp.UnloggedProperty()]) if working else None
        self.execute(exp.Create(this=table.copy(), kind="TABLE", expression=query.copy(), properties=unlogged))

    def analyze(self, table: exp.Table) -> None:
        with self._block(keep=True):  # a small sample is enough to keep joins from looping
            self._run(f"SET LOCAL default_statistics_target = 10; ANALYZE {self.sql(table)}")
            self._run("SET LOCAL default_statistics_target TO DEFAULT")

    def stage(self, table: exp.Table, scratch: "DuckDB", rows: Relation) -> None:
        stored = [as_stored(column) for column in rows.columns]
        nulls = [build.named(build.cast(exp.null(), self.type_of(column)), column.name) for column in stored]
        values = [as_text(column, kept) for column, kept in zip(rows.columns, stored, strict=True)]
        with tempfile.TemporaryDirectory(prefix="assay-") as folder, self._block(keep=True), self._guarded():
            file = Path(folder, "rows.csv")
            scratch.write_csv(build.select(values, rows.source), file)
            self.create(table, build.select(nulls, where=exp.false()), working=True)
            command = f"COPY {self.sql(table)} FROM STDIN (FORMAT csv, FREEZE)"
            with file.open("rb") as source, self.connection.cursor().copy(command) as copy:
                while chunk := source.read(1 << 20):
                    copy.write(chunk)

    def row_hash(self, values: Sequence[Sql]) -> Sql:
        return build.call("hashtextextended", build.cast(build.call("ROW", *values), "text"), build.number(0))
