from decimal import Decimal

import pytest

from assay.errors import LedgerError
from assay.results import Override
from tests.ledger.helpers import attempt, events, hours, result


def volume(value, status="pass", **details):
    return attempt(result("volume", status, value=value), **details)


def points(ledger, gate="ingestion", **query):
    return ledger.history("orders", gate).points("volume", **{"limit": 10, **query})


def test_a_version_counts_once_and_the_newest_come_oldest_first(ledger):
    ledger.record([volume(1, version="a"), volume(2, version="b", hour=1)])
    ledger.record([volume(3, version="b", hour=2), volume(Decimal("4.5"), version="c", hour=3)])
    assert [point.value for point in points(ledger)] == [1, 3, 4.5]
    assert [(point.version, point.at) for point in points(ledger, limit=2)] == [("b", hours(2)), ("c", hours(3))]


def test_partitions_come_in_key_order_by_their_latest_verdict(ledger):
    ledger.record([volume(day, partition=f"2024-01-0{day}") for day in (3, 1, 4, 2)])
    ledger.record([volume(10, partition="2024-01-01", hour=1)])
    assert [point.value for point in points(ledger)] == [10, 2, 3, 4]
    assert [point.partition for point in points(ledger, before="2024-01-04", limit=2)] == ["2024-01-02", "2024-01-03"]


def test_checks_only_runs_of_a_loaded_table_are_not_history(ledger):
    ledger.record([volume(1, version="a"), volume(1, version="a", gate="quality")])
    ledger.record([volume(9, version="a", outcome="checked", subject="raw", hour=1)])
    ledger.record([volume(9, version="a", gate="quality", outcome="checked", subject="published", hour=1)])
    assert [point.value for point in [*points(ledger), *points(ledger, "quality")]] == [1, 1]


def test_checks_in_place_are_history(ledger):
    for hour in range(3):
        ledger.record([volume(hour, gate="quality", outcome="checked", subject="published", hour=hour)])
    assert [(point.value, point.admitted) for point in points(ledger, "quality")] == [(0, True), (1, True), (2, True)]


def test_points_say_what_was_admitted_and_accepted(ledger):
    ledger.record([volume(1, version="a"), volume(50, "fail", version="b", hour=1)])
    ledger.record([volume(60, "fail", version="c", hour=2, overrides=[Override("volume", "ana", "a sale")])])
    assert [(p.admitted, p.accepted) for p in points(ledger)] == [(True, False), (False, False), (True, True)]
    ledger.record([volume(1, "fail", version="a", hour=3)])  # under a tightened rule
    assert points(ledger)[-1].admitted


def test_accepting_marks_the_latest_flagged_value_until_it_changes(ledger):
    days = [(1, "warn"), (2, "pass"), (3, "warn")]
    ledger.record([volume(day * 100, status, partition=f"2024-01-0{day}") for day, status in days])
    assert ledger.accept("orders", "volume", "ana", "a new shop").value == 300
    assert [point.accepted for point in points(ledger)] == [False, False, True]
    assert ledger.incidents(warnings=True) == []
    assert events(ledger)[-1] == ("accepted", "volume")

    ledger.record([volume(300, "warn", partition="2024-01-03", hour=1)])
    assert points(ledger)[-1].accepted
    ledger.record([volume(7, "warn", partition="2024-01-03", hour=2)])
    assert not points(ledger)[-1].accepted


@pytest.mark.parametrize(
    ("table", "rule", "said"),
    [("order", "volume", "Did you mean 'orders'"), ("orders", "volme", "'volume'"), ("orders", "volume", "no value")],
)
def test_accepting_nothing_is_refused(local_ledger, table, rule, said):
    local_ledger.record([volume(1)])
    with pytest.raises(LedgerError, match=said):
        local_ledger.accept(table, rule, "ana", "why not")
