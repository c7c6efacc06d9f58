from datetime import UTC, datetime

import pytest

from assay.errors import AssayError
from tests.ledger.helpers import attempt, events, hours

DAILY = {"owner": "team:sales", "schedule": "0 7 * * *", "timezone": "UTC"}


def silent(ledger, hour):
    return [(incident.table, incident.gate) for incident in ledger.find_silent(hours(hour))]


def crash(ledger, run_id, hour=0, message="killed"):
    ledger.record_crash("orders", "ingestion", message, run_id=run_id, owner="team:sales", at=hours(hour))


def test_a_gate_that_misses_its_schedule_is_silent_until_its_next_attempt(ledger):
    for hour in (0, 1.5):  # saying it again does not put the deadline off
        ledger.watch("orders", "ingestion", **DAILY, now=hours(hour))
    assert silent(ledger, 1.9) == []
    assert silent(ledger, 2.1) == [("orders", "ingestion")]
    assert silent(ledger, 100) == []
    ledger.record([attempt(outcome="idle", hour=101, **DAILY)])
    assert events(ledger) == [("opened", "silent"), ("recovered", "silent")]
    assert (silent(ledger, 121), silent(ledger, 123)) == ([], [("orders", "ingestion")])


def test_schedules_keep_their_time_zone_across_a_clock_change(local_ledger, monkeypatch):
    monkeypatch.setenv("ASSAY_SILENCE_GRACE", "10m")
    new_york = {**DAILY, "timezone": "America/New_York"}
    local_ledger.watch("orders", "ingestion", **new_york, now=datetime(2024, 11, 2, 11, 1, tzinfo=UTC))
    assert not local_ledger.find_silent(datetime(2024, 11, 3, 12, 5, tzinfo=UTC))
    assert local_ledger.find_silent(datetime(2024, 11, 3, 12, 11, tzinfo=UTC))


def test_a_load_that_quality_ignores_is_found_though_more_keep_coming(ledger):
    ledger.record([attempt(version="v0"), attempt(version="v0", gate="quality")])
    ledger.record([attempt(version="v1", hour=5)])
    assert silent(ledger, 5.9) == []
    ledger.record([attempt(version="v2", hour=6)])
    assert silent(ledger, 6.1) == [("orders", "quality")]
    ledger.record([attempt(version="v0", gate="quality", outcome="checked", subject="published", hour=7)])
    ledger.record([attempt(gate="quality", outcome="idle", hour=7)])
    assert len(ledger.incidents()) == 1
    ledger.record([attempt(version="v2", gate="quality", hour=8)])
    assert (ledger.incidents(), silent(ledger, 50)) == ([], [])


def test_quality_owes_nothing_for_unchanged_blocked_or_unwatched_loads(ledger):
    first = {"partition": "2024-01-01", "version": "v1"}
    ledger.record([attempt(**first, gate="quality"), attempt(**first)])  # quality may record first
    ledger.record([attempt(**first, hour=5), attempt("id:fail", partition="2024-01-02", version="v2", hour=5)])
    ledger.record([attempt(table="raw_only", version="v1")])
    assert silent(ledger, 50) == []


def test_a_crash_is_one_incident_until_the_next_attempt(ledger):
    for run_id in ("a", "a", "b"):
        crash(ledger, run_id, message="cannot reach postgresql://me:hunter2@db/x")
    [incident] = ledger.incidents()
    assert (incident.kind, incident.occurrences, incident.run_id) == ("crash", 2, "b")
    assert "hunter2" not in incident.message
    ledger.record([attempt("id:pass", hour=1)])
    crash(ledger, "a", hour=2)
    assert events(ledger) == [("opened", "crash"), ("recovered", "crash")]


def test_a_run_that_recorded_its_attempt_or_was_outrun_has_not_crashed(ledger):
    ledger.record([attempt("id:fail", run_id="blocked", hour=2)])
    crash(ledger, "blocked", hour=3)
    crash(ledger, "earlier", hour=1)
    assert [incident.kind for incident in ledger.incidents()] == ["rule"]


def test_a_crashed_gate_is_not_also_silent(local_ledger):
    local_ledger.watch("orders", "ingestion", **DAILY, now=hours(0))
    crash(local_ledger, "a", hour=1)
    assert silent(local_ledger, 50) == []


def test_retiring_closes_incidents_and_stops_watching(ledger):
    ledger.record([attempt("id:fail", **DAILY), attempt("id:fail", table="other")])
    assert ledger.retire("orders") == 1
    assert ([each.table for each in ledger.incidents()], ledger.tables()) == (["other"], ["other"])
    assert silent(ledger, 100) == []


def test_removing_a_schedule_ends_its_silence(local_ledger):
    local_ledger.watch("orders", "ingestion", **DAILY, now=hours(0))
    assert silent(local_ledger, 5)
    local_ledger.watch("orders", "ingestion", **{**DAILY, "schedule": None}, now=hours(6))
    assert (local_ledger.incidents(), silent(local_ledger, 100)) == ([], [])


def test_a_bad_schedule_is_named(local_ledger):
    with pytest.raises(AssayError, match="'orders' cannot be watched on the schedule 'often'"):
        local_ledger.watch("orders", "ingestion", **{**DAILY, "schedule": "often"}, now=hours(0))
