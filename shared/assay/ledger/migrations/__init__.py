"""Bringing a ledger up to this release's schema.

Revisions are numbered 0001, 0002 and so on, and only add: tables, indexes, and columns that may be left out. So a
ledger that a later release migrated still serves this one.
"""

import threading
from pathlib import Path

import sqlalchemy as sa

from assay.errors import LedgerError
from assay.ledger.database import Database
from assay.ledger.schema import REVISION, VERSION_TABLE

_ALEMBIC = threading.Lock()  # Alembic keeps its context in module globals


def migrate(database: Database) -> str:
    """Runs the migrations that the ledger lacks, and returns its revision."""
    with database.reading() as connection:
        found = _revision(connection)
    if found >= REVISION:
        return found

    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    with _ALEMBIC, database.writing() as connection:
        if _revision(connection) < REVISION:  # another process may have gone first
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
            try:
                command.upgrade(config, REVISION)
            except CommandError as error:
                raise LedgerError(f"The ledger at {database.name} cannot be migrated: {error}") from None
        return _revision(connection)


def _revision(connection: sa.Connection) -> str:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return ""
    return connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE))) or ""
