"""Trino, for checking tables in place: the rules go to the data, and only counts and samples come back."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import trino
from sqlglot import exp
from trino.exceptions import HttpError, TrinoDataError, TrinoQueryError

from assay.columns import Column, Portable
from assay.errors import AssayError, DataError, QueryError, WarehouseError, did_you_mean, scrub
from assay.sql import build
from assay.sql.build import Sql
from assay.warehouse import _trino_sql
from assay.warehouse.base import Relation, Rows, Warehouse

_MEANING = _trino_sql.Trino()
_PORTABLE: dict[str, Portable] = {
    **dict.fromkeys(("varchar", "char", "uuid", "unknown"), "text"),
    **dict.fromkeys(("tinyint", "smallint", "integer", "bigint"), "integer"),
    **dict.fromkeys(("real", "double"), "float"),
    "decimal": "decimal",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "timestamp with time zone": "timestamptz",
    "time": "time",
    "varbinary": "binary",
}
_OPTIONS = ("http_scheme", "verify", "access_token", "cert", "key")
_FAILURES = (trino.exceptions.Error, HttpError, OSError)
_ABSENT = ("TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND", "CATALOG_NOT_FOUND", "MISSING_SCHEMA_NAME", "MISSING_CATALOG_NAME")
_ABOUT_SQL = re.compile(
    r".*_NOT_FOUND|(MISSING|AMBIGUOUS|EXPRESSION|EXCEEDED)_.*|SYNTAX_ERROR|TYPE_MISMATCH|PERMISSION_.*"
)


class _Absent(QueryError):
    """A statement named a table, schema or catalog that is not there."""


def _arguments(url: str) -> dict[str, Any]:
    """Raises ValueError."""
    parts = urlsplit(url)
    options, place = dict(parse_qsl(parts.query)), [unquote(part) for part in parts.path.split("/") if part]
    if not parts.hostname or not parts.username or len(place) > 2:
        raise ValueError("write trino://user@host:port/catalog/schema; the catalog and schema may be left out.")
    for name in options.keys() - _OPTIONS:
        raise ValueError(f"'{name}' is not one of the options {', '.join(_OPTIONS)}.{did_you_mean(name, _OPTIONS)}")
    user, auth = unquote(parts.username), None
    if parts.password:
        auth = trino.auth.BasicAuthentication(user, unquote(parts.password))
    elif "access_token" in options:
        auth = trino.auth.JWTAuthentication(options["access_token"])
    elif "cert" in options:
        auth = trino.auth.CertificateAuthentication(options["cert"], options.get("key", ""))
    verify = options.get("verify", "true").strip('"')
    return {
        "host": f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname,
        "port": parts.port,
        "user": user,
        "auth": auth,
        "http_scheme": options.get("http_scheme", "https" if auth else None),
        "verify": {"true": True, "false": False}.get(verify.lower(), verify),
        **dict(zip(("catalog", "schema"), place, strict=False)),
    }


class Engine(Warehouse):
    title = "Trino"
    dialect = "trino"

    _zone: str | None = None  # the session's, once it is known

    @classmethod
    @contextmanager
    def connect(cls, url: str, *, write: bool, wait: float | None) -> Iterator[Self]:
        try:
            connection = trino.dbapi.connect(source="assay", timezone="UTC", **_arguments(url))
        except ValueError as error:  # urlsplit may quote what it took for a port, which can be part of a password
            cause = (
                "escape any / ? # in the password, and give the port as a number." if "Port" in str(error) else error
            )
            raise WarehouseError(scrub(f"{url} is not a Trino URL: {cause}", url)) from None
        except trino.exceptions.TrinoAuthError:
            raise WarehouseError(scrub(f"{url} would send its credentials unencrypted; use https.", url)) from None
        with closing(connection):
            engine = cls(connection)
            try:
                engine._session_zone()
            except AssayError as error:
                cause = error.__context__ or error
                raise WarehouseError(scrub(f"Cannot reach the warehouse {url}: {cause}", url)) from None
            yield engine

    @contextmanager
    def _running(self, statement: str) -> Iterator[Any]:
        """A cursor on the statement, which is cancelled on the server if it is left unfinished."""
        deadline = time.monotonic() + self.timeout.total_seconds()

        def on_progress(stats: dict[str, Any]) -> None:
            """The client asks for news about once a second, also while the query is queued."""
            if time.monotonic() > deadline and stats.get("state") != "FINISHED":
                raise self.timed_out()

        try:
            cursor = self.connection.cursor(legacy_primitive_types=False, stats_callback=on_progress)
            try:
                yield cursor.execute(statement)
            finally:
                with suppress(*_FAILURES):
                    cursor.cancel()
        except TrinoQueryError as error:
            raise _refusal(error) from None
        except (TrinoDataError, OverflowError) as error:
            raise DataError(str(error)) from None
        except _FAILURES as error:
            raise WarehouseError(f"The connection to the Trino warehouse was lost: {scrub(error)}") from None

    def _run(self, statement: str) -> list[Any]:
        with self._running(statement) as cursor:
            return cursor.fetchall()

    def find(self, *parts: str) -> Relation | None:
        """Trino's names have no case."""
        table = build.table(*(part.lower() for part in parts))
        try:
            return Relation(table, self._columns(table))
        except _Absent:
            return None

    def tables(self, *schema: str) -> list[str]:
        place = f" FROM {self.sql(build.table(*schema))}" if schema else ""
        try:
            return sorted(name for (name,) in self._run(f"SHOW TABLES{place}"))
        except _Absent:
            return []

    def _columns(self, source: Sql) -> tuple[Column, ...]:
        with self._running(self.sql(build.select([exp.Star()], source).limit(0))) as cursor:
            cursor.fetchall()
            return tuple(
                Column(field.name, _portable(field.type_code), field.type_code) for field in cursor.description
            )

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        return self._columns(query)

    def fetch(self, query: exp.Query) -> Rows:
        with self._running(self.sql(query)) as cursor:
            values = [tuple(row) for row in cursor.fetchall()]
            return Rows([field.name for field in cursor.description], values)

    def stream(self, query: exp.Query) -> Iterator[Sequence[tuple[Any, ...]]]:
        with self._running(self.sql(query)) as cursor:
            while page := cursor.fetchmany(10_000):
                yield [tuple(row) for row in page]

    def _session_zone(self) -> str:
        self._zone = self._zone or self._run("SELECT current_timezone()")[0][0]
        return self._zone

    def _set_zone(self, zone: str) -> None:
        if zone != self._zone:
            self._run(f"SET TIME ZONE {self.sql(build.text(zone))}")
            self._zone = zone

    @contextmanager
    def snapshot(self, timezone: str) -> Iterator[None]:
        """Few of Trino's connectors hold a snapshot across statements, so each query sees the table as it then is."""
        before = self._session_zone()
        self._set_zone(timezone)
        try:
            yield
        finally:
            with suppress(AssayError):
                self._set_zone(before)

    def full_match(self, value: Sql, pattern: str) -> Sql:
        return _MEANING.matches(value, pattern, whole=True)

    def without_nan(self, value: Sql, column: Column) -> Sql | None:
        """Instants and padded text, too, are read as the other engines read them."""
        if column.type == "timestamptz":
            return _trino_sql.in_session_zone(value)
        if column.native.startswith("char"):
            return build.call("rtrim", build.cast(value, "text"), build.text(" "))
        return _trino_sql.without_nan(value) if column.type == "float" else None

    def same(self, left: Sql, right: Sql) -> Sql:
        return build.all_of(_trino_sql.hashable(left, right), super().same(left, right))

    def wall_time(self, instant: Sql, zone: str) -> Sql:
        return _MEANING.wall_time(instant, build.text(zone))

    def instant(self, wall_time: Sql, zone: str) -> Sql:
        return _MEANING.instant(wall_time, build.text(zone))

    def adapt(self, tree: Sql, dialect: str) -> Sql:
        return _MEANING.from_duckdb(tree) if dialect == "duckdb" else tree

    def sql(self, tree: Sql) -> str:
        return super().sql(_trino_sql.spelt(tree))


def _portable(native: str) -> Portable:
    return _PORTABLE.get(re.sub(r"\(.*\)", "", native), "other")


def _refusal(error: TrinoQueryError) -> QueryError:
    """An error that is not known to be about the SQL may quote a value."""
    name, cause = error.error_name or "", re.sub(r"^line \d+:\d+: ", "", error.message)
    if name in _ABSENT:
        return _Absent(cause)
    return QueryError(cause) if _ABOUT_SQL.fullmatch(name) else DataError(cause)
