"""Runs a statement on either Postgres driver and gives plain tuples, however the connection's owner has set it up."""

from datetime import UTC, date, datetime
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types.datetime import DateLoader, TimestampLoader, TimestamptzLoader


def _with_infinity(loader: type[Loader], first: date, last: date) -> type[Loader]:
    """psycopg refuses 'infinity', which tables of validity periods are full of."""

    class Bounded(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self.finite = loader(oid, context)

        def load(self, data: Buffer) -> Any:
            return {b"infinity": last, b"-infinity": first}.get(bytes(data)) or self.finite.load(data)

    return Bounded


_LOADERS = {
    "date": _with_infinity(DateLoader, date.min, date.max),
    "timestamp": _with_infinity(TimestampLoader, datetime.min, datetime.max),
    "timestamptz": _with_infinity(
        TimestamptzLoader, datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    ),
}


def execute(connection: Any, statement: str, parameters: dict[str, Any] | None) -> Any:
    if not isinstance(connection, psycopg.Connection):
        from psycopg2.extensions import cursor as plain

        older = connection.cursor(cursor_factory=plain)
        older.execute(statement, parameters)
        return older
    cursor = psycopg.Cursor(connection, row_factory=psycopg.rows.tuple_row)
    for name, loader in _LOADERS.items():
        cursor.adapters.register_loader(name, loader)
    try:
        return cursor.execute(statement, parameters, prepare=False)
    except BaseException:
        _abandon(connection)
        raise


def _abandon(connection: psycopg.Connection) -> None:
    """psycopg ends a statement on KeyboardInterrupt, but not on the interrupt that Dagster raises for SIGTERM.

    Left running, it would make the rollback fail, and that error would hide the interrupt.
    """
    if connection.info.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
        connection.cancel_safe()
        while connection.pgconn.get_result() is not None:
            pass
