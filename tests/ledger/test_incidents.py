import pytest

from assay.errors import LedgerError
from assay.ledger import schema
from assay.results import Override
from tests.ledger.helpers import attempt, events, hours, result, rows


def still_open(ledger):
    return [(each.rule, each.subject, each.partition) for each in ledger.incidents()]


def checked(*results, subject="raw", **details):
    return attempt(*results, outcome="checked", subject=subject, **details)


def day(number, *results, **details):
    return attempt(*results, partition=f"2024-01-{number:02}", **details)


def test_a_failure_opens_one_incident_and_recovery_ends_it(ledger):
    failure = result("id", "fail", failing_rows=3, checked_rows=10, message="missing")
    for hour in range(3):
        ledger.record([attempt(failure, "amount:pass", hour=hour, run_id=f"run-{hour}")])
    [incident] = ledger.incidents()
    assert (incident.table, incident.rule, incident.severity, incident.blocked) == ("orders", "id", "fail", True)
    assert (incident.occurrences, incident.opened_at, incident.last_seen_at) == (3, hours(0), hours(2))
    assert (incident.owner, incident.run_id, incident.failing_rows) == ("team:sales", "run-2", 3)

    ledger.record([attempt("id:pass", hour=3), attempt("id:error", hour=4)])
    assert [each.resolution for each in ledger.incidents(resolved=True)] == ["recovered", None]
    assert events(ledger) == [("opened", "id"), ("recovered", "id"), ("opened", "id")]


@pytest.mark.parametrize(("gate", "subject"), [("ingestion", "raw"), ("quality", "raw"), ("quality", "published")])
def test_a_checks_only_run_never_ends_a_blocked_deliverys_incident(local_ledger, gate, subject):
    local_ledger.record([attempt("id:fail", gate=gate)])
    local_ledger.record([checked("id:fail", gate=gate, subject=subject, hour=1)])
    local_ledger.record([checked("id:pass", gate=gate, subject=subject, hour=2)])
    assert [incident.blocked for incident in local_ledger.incidents()] == [True]


def test_only_a_delivery_that_goes_through_ends_the_stored_tables_incident(local_ledger):
    local_ledger.record([checked("id:fail")])
    local_ledger.record([attempt("id:pass", "amount:fail", hour=1)])
    assert still_open(local_ledger) == [("id", "raw", None), ("amount", "batch", None)]
    local_ledger.record([attempt("id:pass", "amount:pass", hour=2)])
    assert still_open(local_ledger) == []


def test_rules_that_did_not_run_keep_their_incidents_and_removed_ones_lose_them(ledger):
    ledger.record([attempt("a:fail", "b:fail", rules_in_force=["a", "b"])])
    ledger.record([attempt("delivery:fail", hour=1), attempt(outcome="idle", hour=2, rules_hash="h")])
    assert [each.rule for each in ledger.incidents()] == ["a", "b", "delivery"]
    ledger.record([checked(hour=3, rules_in_force=["a"])])
    assert [each.rule for each in ledger.incidents()] == ["a", "delivery"]
    assert events(ledger)[-1] == ("closed", "b")


def test_gates_tables_and_partitions_have_their_own_incidents(ledger):
    ledger.record([day(1, "id:fail"), day(2, "id:fail"), day(3, "id:pass")])
    ledger.record([day(1, "id:pass", gate="quality"), day(1, "id:pass", table="other"), day(2, "id:pass")])
    assert still_open(ledger) == [("id", "batch", "2024-01-01")]


def test_an_unreadable_source_recovers_when_any_partition_is_delivered_later(local_ledger):
    for hour in range(2):  # some rows belong to no partition, and the others load
        local_ledger.record([day(1, "delivery:pass", hour=hour), attempt("delivery:fail", hour=hour)])
    assert events(local_ledger) == [("opened", "delivery")]
    local_ledger.record([day(2, "delivery:pass", "id:fail", hour=3)])
    assert still_open(local_ledger) == [("id", "batch", "2024-01-02")]


def test_a_pass_that_is_recorded_late_does_not_end_a_newer_failure(local_ledger):
    local_ledger.record([attempt("id:fail", hour=2)])
    local_ledger.record([attempt("id:pass", hour=1), attempt("id:warn", hour=1)])
    assert [each.severity for each in local_ledger.incidents(warnings=True)] == ["fail"]


def test_an_override_is_alerted_once_keeps_the_verdict_and_hides_no_later_block(ledger):
    excuse = [Override("id", "ana", "known gap")]
    ledger.record([attempt("id:fail", version="v1")])
    for hour in (1, 2):
        ledger.record([attempt("id:fail", version="v1", overrides=excuse, hour=hour)])
    assert [(row.who, row.reason, row.version) for row in rows(ledger, schema.overrides)] == [
        ("ana", "known gap", "v1")
    ]
    assert {row.status for row in rows(ledger, schema.verdicts)} == {"fail"}
    assert ledger.incidents() == []
    ledger.record([attempt("id:fail", version="v2", hour=3)])
    assert events(ledger) == [("opened", "id"), ("overridden", "id"), ("opened", "id")]


def test_worsening_is_told_once_for_each_new_low(local_ledger):
    steps = [("warn", 1), ("fail", 5), ("fail", 49), ("fail", 50), ("error", None), ("fail", 60), ("error", None)]
    told = []
    for hour, (status, failing) in enumerate(steps):
        local_ledger.record([attempt(result("id", status, failing_rows=failing), hour=hour)])
        told.append(len(events(local_ledger)))
    assert told == [1, 2, 2, 3, 4, 4, 4]
    assert len(local_ledger.incidents(warnings=True, resolved=True)) == 1


def test_a_failure_that_now_only_warns_has_recovered(local_ledger):
    local_ledger.record([attempt("id:fail"), attempt("id:warn", hour=1), attempt("id:warn", hour=2)])
    assert events(local_ledger) == [("opened", "id"), ("recovered", "id")]
    assert (local_ledger.incidents(), len(local_ledger.incidents(warnings=True))) == ([], 1)


@pytest.mark.parametrize("order", [range(1, 21), range(20, 0, -1)])
def test_a_rule_that_warns_on_every_partition_is_one_warning(local_ledger, order):
    for number in order:
        local_ledger.record([day(number, "id:warn")])
    assert [each.partition for each in local_ledger.incidents(warnings=True)] == ["2024-01-20"]
    local_ledger.record([day(21, "id:pass")])
    assert events(local_ledger) == [("opened", "id"), ("recovered", "id")]


def test_rerunning_a_backfill_tells_nothing_new(ledger):
    statuses = ["pass", "warn", "pass", "fail", "warn", "pass", "warn"]
    told = []
    for hour in range(2):
        ledger.record([day(n + 1, f"id:{status}", hour=hour) for n, status in enumerate(statuses)])
        told.append(len(events(ledger)))
    assert told == [6, 6]


def test_a_new_warning_after_an_accepted_one_is_told(local_ledger):
    local_ledger.record([attempt(result("volume", "warn", value=200))])
    local_ledger.accept("orders", "volume", "ana", "a new shop")
    local_ledger.record([attempt(result("volume", "warn", value=0), hour=1)])
    assert [event for event, _ in events(local_ledger)] == ["opened", "accepted", "opened"]


def test_acknowledging_quiets_growth_but_not_a_graver_verdict(ledger):
    ledger.record([attempt(result("id", "fail", failing_rows=1))])
    assert ledger.acknowledge(ledger.incidents()[0].id, "ana").acknowledged_by == "ana"
    ledger.record([attempt(result("id", "fail", failing_rows=500), hour=1)])
    assert events(ledger) == [("opened", "id")]
    ledger.record([attempt("id:error", hour=2)])
    assert events(ledger)[1:] == [("worsened", "id")]
    assert ledger.incidents()[0].acknowledged_by is None


def test_only_an_open_incident_can_be_acknowledged(ledger):
    ledger.record([attempt("id:fail"), attempt("id:pass", hour=1)])
    with pytest.raises(LedgerError, match="already ended"):
        ledger.acknowledge(1, "ana")
    for number in (2, 10**30):
        with pytest.raises(LedgerError, match="no incident"):
            ledger.snooze(number, hours(5))


@pytest.mark.parametrize("outcome", ["checked", "loaded"])
def test_a_partitioned_table_that_was_missing_recovers_on_any_partition(local_ledger, outcome):
    local_ledger.record([checked("id:error")])
    local_ledger.record(
        [day(1, "id:pass", outcome=outcome, subject="raw" if outcome == "checked" else "batch", hour=1)]
    )
    assert events(local_ledger) == [("opened", "id"), ("recovered", "id")]


def test_a_dismissed_incident_opens_again_on_the_next_failure(local_ledger):
    local_ledger.record([day(1, "id:fail")])
    local_ledger.dismiss(1, "ana", "the day is lost")
    local_ledger.record([day(1, "id:fail", hour=1)])
    assert [each.resolution for each in local_ledger.incidents(resolved=True)] == [
        "dismissed by ana: the day is lost",
        None,
    ]
    assert [event for event, _ in events(local_ledger)] == ["opened", "closed", "opened"]
