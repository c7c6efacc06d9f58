"""Short ways to write attempts, and a ledger on each database, for the tests of the ledger, alerts and report."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from assay.ledger import Ledger
from assay.ledger.outbox import Outbox
from assay.results import Attempt, Result

START = datetime(2024, 3, 1, 6, tzinfo=UTC)


def hours(count):
    return START + timedelta(hours=count)


def result(name, status, **details):
    return Result("orders", name, status, **details)


def attempt(*results, hour=0, table="orders", gate="ingestion", outcome=None, subject=None, **details):
    """Results are Results or 'name:status'. The outcome and subject are the gate's own unless given."""
    results = [result(*each.split(":")) if isinstance(each, str) else each for each in results]
    subject = subject or {"ingestion": "batch", "quality": "raw", "freshness": "published"}[gate]
    made = Attempt(table, gate, subject, "checked", hours(hour), results, **{"owner": "team:sales", **details})
    decision = "blocked" if made.blockers else "loaded" if gate == "ingestion" else "published"
    made.outcome = outcome or ("checked" if gate == "freshness" else decision)
    return made


def events(ledger):
    return [(alert.event, alert.rule or alert.kind) for alert in Outbox(ledger.database).waiting()]


def rows(ledger, table):
    with ledger.database.reading() as connection:
        return connection.execute(sa.select(table)).all()


@pytest.fixture(params=["sqlite", "postgres"])
def ledger_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/new folder/ledger.sqlite"


@pytest.fixture
def ledger(ledger_url):
    with Ledger(ledger_url) as opened:
        yield opened


@pytest.fixture
def local_ledger(tmp_path):
    """SQLite alone, for what does not depend on the database."""
    with Ledger(f"sqlite:///{tmp_path}/ledger.sqlite") as opened:
        yield opened
