"""Deleting what is older than the ledger's retention, a little at a time."""

from datetime import UTC, datetime

import sqlalchemy as sa

from assay.ledger import schema
from assay.ledger.incidents import OPEN
from assay.settings import duration_setting

DEFAULT_RETENTION = "400d"  # a year of history for anomaly rules, with room to spare
BATCH = 1000  # rows of each kind in one call, so that a tick stays short


def before(now: datetime, variable: str, default: str) -> datetime:
    """`now` less the duration that an environment variable sets, however long that is."""
    earliest = datetime(1970, 1, 1, tzinfo=UTC)
    try:
        return max(now - duration_setting(variable, default), earliest)
    except OverflowError:
        return earliest


def expired(connection: sa.Connection, cutoff: datetime) -> dict[sa.Table, list[int]]:
    """The ids of what may go, for each table that has any."""
    attempts, incidents, alerts = schema.attempts.c, schema.incidents.c, schema.alerts.c
    still_needed = [
        sa.exists().where(schema.rules.c.attempt_id == attempts.id),
        sa.exists().where(schema.overrides.c.attempt_id == attempts.id),
        sa.exists().where(incidents.attempt_id == attempts.id, OPEN),
    ]
    old_attempts = sa.select(attempts.id).where(attempts.prunable_from < cutoff, *(~need for need in still_needed))
    queries = {
        schema.attempts: old_attempts.order_by(attempts.prunable_from),
        schema.incidents: sa.select(incidents.id).where(incidents.resolved_at < cutoff).order_by(incidents.resolved_at),
        schema.alerts: sa.select(alerts.id).where(alerts.finished_at < cutoff).order_by(alerts.finished_at),
    }
    found = {table: list(connection.scalars(query.limit(BATCH))) for table, query in queries.items()}
    return {table: ids for table, ids in found.items() if ids}


def prune(connection: sa.Connection, cutoff: datetime) -> int:
    found = expired(connection, cutoff)
    if attempts := found.get(schema.attempts):
        for table in (schema.verdicts, schema.points):
            connection.execute(table.delete().where(table.c.attempt_id.in_(attempts)))
    for table, ids in found.items():
        connection.execute(table.delete().where(table.c.id.in_(ids)))
    return sum(map(len, found.values()))
