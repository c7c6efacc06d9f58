import math

import pytest

from assay.cli.report import report
from assay.errors import AssayError
from assay.report import render, write_report
from assay.report.calendar import Cell, lay_out
from assay.report.reading import read
from assay.results import Override
from tests.ledger.helpers import attempt, hours, result
from tests.report.example import MARKUP, fill


def tables(ledger, hour=0):
    with ledger.database.reading() as connection:
        return {table.name: table for table in read(connection, hours(hour))}


def test_the_worst_tables_come_first_with_their_totals(ledger):
    fill(ledger)
    found = tables(ledger)
    assert {name: table.state for name, table in found.items()} == {
        "orders": "blocked",
        "users": "stale",
        MARKUP: "overridden",
        "airports": "pass",
    }
    assert list(found) == ["orders", "users", MARKUP, "airports"]
    orders = found["orders"]
    assert (orders.rows, orders.quarantined, orders.published_at) == (5900, 118, hours(0))
    assert orders.calendar.counts == {"pass": 58, "warn": 1, "blocked": 1}
    [[key], [volume]] = [section.rules for section in orders.sections]
    assert (key.verdict.status, key.verdict.partition, len(volume.points)) == ("fail", "2024-02-09", 59)
    assert "<script" not in render(ledger, hours(0))


def test_a_problem_belongs_to_the_owner_of_its_gate(local_ledger):
    local_ledger.record([attempt("id:pass"), attempt("sum:fail", gate="quality", owner="team:quality")])
    assert tables(local_ledger)["orders"].owner == "team:quality"


def test_a_daily_warning_does_not_hide_the_day_that_stands_out(local_ledger):
    days = {f"2024-01-{day}": "warn" if day == 15 else "pass" for day in range(10, 30)}
    local_ledger.record([attempt("daily:warn", f"odd:{status}", partition=day) for day, status in days.items()])
    orders = tables(local_ledger)["orders"]
    assert (orders.state, orders.calendar.counts) == ("warn", {"usual": 19, "warn": 1})


def test_a_checks_only_pass_does_not_hide_a_block(local_ledger):
    local_ledger.record([attempt("id:fail"), attempt("id:pass", outcome="checked", subject="raw", hour=1)])
    orders = tables(local_ledger)["orders"]
    shown = [(section.checks_only, section.rules[0].verdict.status) for section in orders.sections]
    assert (orders.state, shown) == ("blocked", [(False, "fail"), (True, "pass")])


def test_a_partition_stays_blocked_when_its_rule_is_removed(local_ledger):
    local_ledger.record([attempt("gone:fail", partition="2024-01-01")])
    local_ledger.record([attempt("id:pass", partition="2024-01-02", rules_in_force=["id"])])
    page = render(local_ledger, hours(0))
    assert "1 of 1 table needs attention" in page
    assert "still held back" in page


def test_a_load_awaits_checks_and_then_is_overdue_with_no_sensor_running(local_ledger):
    local_ledger.record([attempt("id:pass", version="v1"), attempt("id:pass", version="v1", gate="quality")])
    local_ledger.record([attempt("id:fail", version="v2", hour=1, overrides=[Override("id", "ana", "known")])])
    assert [tables(local_ledger, hour)["orders"].state for hour in (1, 9)] == ["waiting", "silent"]
    assert "checks stopped" in render(local_ledger, hours(9))
    assert local_ledger.incidents() == []


def test_a_retired_table_is_gone_and_an_empty_ledger_claims_nothing(local_ledger):
    local_ledger.record([attempt("id:fail")])
    local_ledger.retire("orders")
    page = render(local_ledger, hours(0))
    assert "Nothing has been checked yet" in page
    assert "orders" not in page


def test_values_that_cannot_be_drawn_are_left_out_of_trends(local_ledger):
    values = [1, math.nan, math.inf, None, "text", {"a": "int"}, True, 10**400, 3, math.nan]
    for hour, value in enumerate(values):
        local_ledger.record([attempt(result("m", "pass", value=value, expected=(0, math.inf)), hour=hour)])
    assert "the scale is 1 to 3" in render(local_ledger, hours(0))


@pytest.mark.parametrize(
    ("key", "row", "width", "column"),
    [("2024-02", "2024", 12, 1), ("2024-02-29", "2024-02", 29, 28), ("2024-02-29T05:00Z", "2024-02-29", 24, 5)],
)
def test_months_days_and_hours_find_their_cell(key, row, width, column):
    cell = Cell(key, "pass", "")
    [(label, cells)] = lay_out([cell]).rows.items()
    assert (label, len(cells), cells.index(cell)) == (row, width, column)


def test_the_page_stops_growing_with_history(local_ledger):
    fill(local_ledger, days=1000)
    page = render(local_ledger, hours(0))
    assert len(page) < 100_000
    assert "2024-02-09" in page  # blocked, though older than the calendar and the trend


def test_the_command_writes_one_file_or_says_why_not(local_ledger, tmp_path, monkeypatch):
    monkeypatch.setenv("ASSAY_LEDGER", f"sqlite:///{tmp_path}/ledger.sqlite")
    local_ledger.record([attempt("id:pass")])
    report(tmp_path / "out/report.html")
    [written] = (tmp_path / "out").iterdir()
    assert "Nothing is blocked or stale" in written.read_text()
    with pytest.raises(AssayError, match="cannot be written to .*out: Is a directory"):
        write_report(local_ledger, tmp_path / "out", hours(0))
