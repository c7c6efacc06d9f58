"""Postgres, through psycopg 3. A borrowed psycopg2 connection can be checked through as well."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import psycopg
from sqlglot import exp

from assay.columns import Column, match_name
from assay.errors import DataError, QueryError, TimedOut, WarehouseError, scrub
from assay.settings import duration_setting
from assay.sql import build
from assay.sql.build import Sql
from assay.warehouse import _postgres_cursor, _postgres_sql
from assay.warehouse._postgres_types import portable
from assay.warehouse.base import Relation, Rows, Writable

REPEATABLE = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_IDLE = 0  # a connection's transaction status, in both drivers
_TABLES = """
    SELECT n.nspname, c.relname, {} FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND (%(name)s::text IS NULL OR lower(c.relname) = lower(%(name)s))
      AND coalesce(lower(n.nspname) = lower(%(schema)s), pg_table_is_visible(c.oid) AND n.nspname <> 'pg_catalog')
    ORDER BY n.nspname = %(schema)s DESC"""
_COLUMNS = """array(
    SELECT ARRAY[a.attname::text, format_type(a.atttypid, a.atttypmod), format_type(b.oid, NULL), b.typtype::text]
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum)"""
_TYPES = "SELECT oid::bigint, format_type(oid, NULL), typtype = 'e' FROM pg_type WHERE oid::bigint = ANY(%(oids)s)"
# Faults of syntax or of a name, which a value causes too when it is cast to a type such as regclass or tsquery.
_ALSO_OF_VALUES = ("42601", "42602", "42704", "42725", "42883", "42P01", "3F000", "0A000")


def milliseconds(limit: timedelta) -> str:
    """Within what Postgres takes, where 0 would mean no limit."""
    return str(min(max(1, int(limit.total_seconds() * 1000)), 2**31 - 1))


class Engine(Writable):
    title = "Postgres"
    dialect = "postgres"
    anti_joins = True

    url: str | None = None  # None for a borrowed connection
    stores = False
    _timezone: str | None = None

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
            engine.url, engine.stores = url, write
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
                raise TimedOut(
                    "Timed out waiting for a lock that another session holds (ASSAY_LOCK_TIMEOUT)."
                ) from None
            if state == "2BP01" or "used by a view" in cause:
                raise QueryError(f"{cause}: {diagnosis.message_detail}") from None
            about_sql = state.startswith(("42", "0A", "25", "3F"))
            about_value = state in _ALSO_OF_VALUES and not diagnosis.statement_position
            raise (QueryError if about_sql and not about_value else DataError)(cause) from None

    def _run(self, statement: str, **parameters: Any) -> Any:
        with self._guarded():
            return _postgres_cursor.execute(self.connection, statement, parameters or None)

    def _settings(self) -> str:
        """They end with their transaction, so none reaches a pooler's other clients."""
        settings = {
            "statement_timeout": milliseconds(self.timeout),
            "lock_timeout": milliseconds(duration_setting("ASSAY_LOCK_TIMEOUT", "10m")),
            "standard_conforming_strings": "on",  # literals are written on this understanding
            "DateStyle": "ISO, YMD",
            "extra_float_digits": "3",  # below 1, floats would be read rounded
            "TimeZone": self._timezone,
        }
        if self.stores:  # at the default of 4, it reads a million rows sooner than look up ten thousand keys
            settings["random_page_cost"] = "1"
        if self.url and self.connection.info.server_version >= 140000:
            settings["client_connection_check_interval"] = "1000"  # a killed client's query ends, and frees its locks
        return "; ".join(f"SET LOCAL {name} = {self.sql(build.text(to))}" for name, to in settings.items() if to)

    @property
    def in_transaction(self) -> bool:
        return self.connection.info.transaction_status != _IDLE

    @contextmanager
    def transaction(self, *, keep: bool = True, begin: str = "BEGIN", read_only: bool = False) -> Iterator[None]:
        """A transaction, or a savepoint inside one. It is rolled back unless `keep`."""
        idle = not self.in_transaction
        own = idle and self.connection.autocommit
        opening = f"{begin}; {self._settings()}" if own and self.url else begin if own else "SAVEPOINT assay"
        self._run(f"{opening}; SET LOCAL transaction_read_only = on" if read_only else opening)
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

    def read(self, statement: str, **parameters: Any) -> Any:
        """A cursor with the result of a statement that may change nothing."""
        with self.transaction(keep=False, read_only=True):
            return self._run(statement, **parameters)

    def find(self, *parts: str) -> Relation | None:
        if len(parts) > 2 and parts[0] != self.connection.info.dbname:
            return None
        wanted = {"schema": parts[-2] if len(parts) > 1 else None, "name": parts[-1]}
        found = self.read(_TABLES.format(_COLUMNS), **wanted).fetchall()
        chosen = match_name(parts[-1], {name for _, name, _ in found})
        if chosen is None:
            return None
        schema, name, fields = next(row for row in found if row[1] == chosen)
        columns = tuple(Column(field, portable(base, kind == "e"), native) for field, native, base, kind in fields)
        return Relation(build.table(schema, name), columns)

    def tables(self, *schema: str) -> list[str]:
        found = self.read(_TABLES.format("NULL"), schema=schema[-1] if schema else None, name=None)
        return sorted(row[1] for row in found)

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        fields = self.read(self.sql(build.select([exp.Star()], query).limit(0))).description
        types = {oid: rest for oid, *rest in self.read(_TYPES, oids=[field.type_code for field in fields])}
        return tuple(Column(f.name, portable(*types[f.type_code]), types[f.type_code][0]) for f in fields)

    def fetch(self, query: exp.Query) -> Rows:
        cursor = self.read(self.sql(query))
        with self._guarded():
            return Rows([field.name for field in cursor.description], cursor.fetchall())

    def stream(self, query: exp.Query) -> Iterator[Sequence[tuple[Any, ...]]]:
        with self.transaction(keep=False, read_only=True), self._guarded():
            self._run(f"DECLARE assay_rows NO SCROLL CURSOR FOR {self.sql(query)}")
            yield from iter(lambda: self._run("FETCH 10000 FROM assay_rows").fetchall(), [])

    @contextmanager
    def snapshot(self, timezone: str) -> Iterator[None]:
        with self._repeatable(), self.transaction(keep=False, begin=REPEATABLE):
            self._timezone = timezone
            self._run(self._settings())
            yield

    @contextmanager
    def default_timezone(self) -> Iterator[None]:
        with self.transaction(keep=False):
            self._run("SET LOCAL TimeZone TO DEFAULT")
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
        return _postgres_sql.TRANSLATOR.matches(value, pattern, whole=True)

    def sweeps(self, share: float) -> bool:
        return True

    def byte_length(self, text: Sql) -> Sql | None:
        return build.call("octet_length", text)

    def grouped_by(self, key: Sequence[Sql], columns: Sequence[Column]) -> list[Sql]:
        return [build.call("hashtext", key[0]), *key] if columns[0].type == "text" else list(key)

    def prefers_union_batch(self, queries: Sequence[exp.Query]) -> bool:
        """A join spreads over the workers by itself, but a key's groups all end in one process."""
        return sum(query.find(exp.Having) is not None for query in queries) > 1

    def fetch_grouped(self, query: exp.Query, *, abreast: bool) -> Rows:
        """A hash table of that many groups spills, and then takes up to three times as long as a sort."""
        with self.transaction(keep=False):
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
        return _postgres_sql.TRANSLATOR.from_duckdb(tree) if dialect == "duckdb" else tree

    def execute(self, statement: Sql | str) -> int:
        with self.transaction():
            return max(0, self._run(statement if isinstance(statement, str) else self.sql(statement)).rowcount)

    def set_timezone(self, zone: str) -> None:
        self._timezone = zone
        if self.in_transaction:
            self._run(f"SET LOCAL TimeZone = {self.sql(build.text(zone))}")

    def try_locks(self, keys: Sequence[int]) -> bool:
        """Takes all these advisory locks or none, and holds them in a transaction until the connection closes."""
        self._run("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0")
        if all(self._run(f"SELECT pg_try_advisory_xact_lock({key})").fetchone()[0] for key in sorted(keys)):
            return True
        self._run("ROLLBACK")
        return False

    def copy_from(self, table: exp.Table, file: Path) -> None:
        """Fills a table that this transaction made, from a CSV file."""
        command = f"COPY {self.sql(table)} FROM STDIN (FORMAT csv, FREEZE)"
        with self._guarded(), file.open("rb") as source, self.connection.cursor().copy(command) as copy:
            while chunk := source.read(1 << 20):
                copy.write(chunk)

    def row_text(self, values: Sequence[Sql]) -> Sql:
        return build.cast(build.call("ROW", *values), "text")

    def row_hash(self, values: Sequence[Sql]) -> Sql:
        return build.call("hashtextextended", self.row_text(values), build.number(0))
