import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from assay.errors import AssayError, LedgerError
from assay.ledger import Ledger, retention, schema
from assay.ledger.outbox import Outbox
from assay.results import Override
from tests.ledger.helpers import attempt, events, hours, result, rows
from tests.support.postgres import PASSWORD, free_port

OPEN_AND_TELL = "import sys; from assay.ledger import Ledger; Ledger(sys.argv[1]); print('alembic' in sys.modules)"


def test_a_verdict_is_stored_whole_whatever_its_text_holds(ledger):
    sample = [{"a\0": "'); DROP TABLE x;--\ud800", "b": None}]
    found = result("größe", "warn", value=math.inf, message="a\0b\ud800", sample=sample, expected=(1, 2.5))
    ledger.record([attempt(found, result("newest", "pass", value=date(2024, 1, 2)), version="v", rows=2**40)])
    stored = {row.rule: row for row in rows(ledger, schema.verdicts)}
    verdict = stored["größe"]
    assert (verdict.value, verdict.sample, verdict.message) == (math.inf, sample, "a\ufffdb?")
    assert (verdict.expected_low, verdict.expected_high, stored["newest"].value) == (1, 2.5, "2024-01-02")
    [logged] = rows(ledger, schema.attempts)
    assert (logged.subject, logged.version, logged.row_count, logged.at) == ("batch", "v", 2**40, hours(0))


def test_a_batch_is_all_or_nothing(ledger):
    with pytest.raises(LedgerError):
        ledger.record([attempt("id:fail"), attempt("id:fail", table="other", schedule="never")])
    assert (rows(ledger, schema.verdicts), ledger.incidents(), events(ledger)) == ([], [], [])


def test_writers_that_race_open_one_incident(ledger_url):
    def record(hour):
        with Ledger(ledger_url) as ledger:
            ledger.record([attempt("id:fail", hour=hour)])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(record, range(6)))
    with Ledger(ledger_url) as ledger:
        assert ([each.occurrences for each in ledger.incidents()], len(events(ledger))) == ([6], 1)


def test_processes_may_migrate_at_once_and_later_ones_skip_alembic(ledger_url):
    command = [sys.executable, "-c", OPEN_AND_TELL, ledger_url]
    racers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert subprocess.check_output(command, text=True).strip() == "False"


def test_the_migrations_make_the_schema_under_names_of_their_own(ledger):
    with ledger.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert all(name.startswith("assay_") for name in sa.inspect(connection).get_table_names())


def test_a_ledger_from_a_later_release_still_serves(ledger, ledger_url):
    with ledger.database.writing() as connection:
        connection.exec_driver_sql("UPDATE assay_ledger_version SET version_num = '0042'")
        connection.exec_driver_sql("ALTER TABLE assay_incidents ADD COLUMN novelty text")
    with Ledger(ledger_url) as older:
        older.record([attempt("id:fail")])
        assert (older.revision, len(older.incidents())) == ("0042", 1)


def test_failures_name_their_cause_and_no_password(tmp_path, postgres):
    (tmp_path / "text").write_text("not a database, " * 100)
    causes = {
        f"postgresql://me:hunter2@127.0.0.1:{free_port()}/x": "refused",
        postgres.url().replace(PASSWORD, "hunter2"): "authentication failed",
        "postgresql://me:a@hunter2@127.0.0.1/x": "%40",
        "postgresql://me:hunter2@127.0.0.1:port/x": "cannot be read",
        "mysql://me:hunter2@127.0.0.1/x": "cannot be kept in 'mysql'",
        "sqlite://": "names no file",
        f"sqlite:///{tmp_path}/text": "not a database",
        f"sqlite:///{tmp_path}/text/ledger.sqlite": "text",
    }
    for url, cause in causes.items():
        with pytest.raises(LedgerError, match=cause) as raised:
            Ledger(url)
        assert "hunter2" not in str(raised.value)


def test_pruning_keeps_latest_states_open_incidents_overrides_and_unsent_alerts(ledger, monkeypatch):
    monkeypatch.setenv("ASSAY_LEDGER_RETENTION", "1d")
    excuse = [Override("a", "ana", "known")]
    ledger.record([attempt("a:fail", version="old")])
    ledger.record([attempt("a:fail", version="overridden", overrides=excuse, hour=1)])
    ledger.record([attempt("a:pass", "b:fail", version="b still fails", hour=2)])
    ledger.record([attempt("a:pass", version="superseded", hour=3), attempt(outcome="idle", version="idle", hour=3)])
    ledger.record([attempt("a:pass", version="latest", hour=4)])
    ledger.record([attempt("a:pass", table="daily", partition=f"2020-01-0{n}", version=f"day {n}") for n in (1, 2)])
    outbox = Outbox(ledger.database)
    sent, *unsent = outbox.waiting()
    sent.finished_at = hours(1)
    outbox.save([sent])

    assert ledger.prune(hours(24)) == 0
    assert (ledger.prune(hours(100)), ledger.prune(hours(100))) == (5, 0)
    kept = {row.id: row.version for row in rows(ledger, schema.attempts)}
    assert set(kept.values()) == {"overridden", "b still fails", "latest", "day 1", "day 2"}
    assert {row.attempt_id for row in [*rows(ledger, schema.verdicts), *rows(ledger, schema.points)]} == set(kept)
    assert [each.rule for each in ledger.incidents(resolved=True)] == ["b"]
    assert sorted(row.id for row in rows(ledger, schema.alerts)) == [alert.id for alert in unsent]


def test_retention_is_over_a_year_by_default_and_works_in_batches(local_ledger, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    local_ledger.record([attempt("a:pass", hour=hour) for hour in range(4)])
    assert local_ledger.prune(hours(24 * 380)) == 0
    assert [local_ledger.prune(hours(24 * 500)) for _ in range(3)] == [2, 1, 0]
    monkeypatch.setenv("ASSAY_LEDGER_RETENTION", "999999999d")
    assert local_ledger.prune(hours(0)) == 0
    monkeypatch.setenv("ASSAY_LEDGER_RETENTION", "a while")
    with pytest.raises(AssayError, match="ASSAY_LEDGER_RETENTION: 'a while' is not a duration"):
        local_ledger.prune(hours(0))
