"""The verdicts of rules about a whole table."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.engines import failing, statuses


def test_row_count_is_inclusive_and_follows_where(engine):
    rules = """
    - {row_count: {min: 3, max: 3}}
    - {row_count: {min: 4}, name: more}
    - {row_count: {max: 0}, where: n > 6, name: none}
    """
    results = engine.check(rules, t={"n": [5, 6, 7]})
    assert [(r.status, r.value) for r in results] == [("pass", 3), ("fail", 3), ("fail", 1)]


def test_a_metric_of_zero_is_a_value_and_null_is_not(engine):
    rules = """
    - {metric: sum(n), min: 0, max: 0}
    - {metric: min(n) + 4, min: 1}
    - {metric: avg(n), where: n > 100, min: -9}
    - {metric: count(n), where: n > 100, max: 0}
    """
    results = engine.check(rules, t={"n": [-4, 4, None]})
    assert [(r.status, r.value) for r in results] == [("pass", 0), ("fail", 0), ("fail", None), ("pass", 0)]


def test_a_metric_leaves_nan_out_and_divides_without_truncating(engine):
    rules = "[{metric: max(x), max: 3}, {metric: count(x) / count(*), min: 0.5, max: 0.5}]"
    results = engine.check(rules, t={"x": [1.0, 3.0, float("nan"), None]})
    assert [(r.status, r.value) for r in results] == [("pass", 3), ("pass", 0.5)]


def test_a_metric_is_compared_exactly(engine):
    t = {"big": [2**60, 1], "price": pa.array([Decimal("0.10"), Decimal("0.20")], pa.decimal128(9, 2))}
    rules = f"[{{metric: sum(big), max: {2**60}}}, {{metric: sum(price), min: 0.3, max: 0.3}}]"
    assert [(r.status, r.value) for r in engine.check(rules, t=t)] == [("fail", 2**60 + 1), ("pass", 0.3)]


def test_a_metric_may_be_a_date(engine):
    rules = "[{metric: min(day), min: 2025-02-01}, {metric: max(day), min: 2025-02-01}]"
    assert statuses(engine.check(rules, t={"day": [date(2025, 1, 31), date(2025, 2, 1)]})) == "fail pass"


def test_table_rules_on_no_rows(engine):
    rules = "[{row_count: {min: 1}}, {metric: max(n), max: 5}, {freshness: seen, max_age: 9999d}]"
    assert statuses(engine.check(rules, t="select 1 n, date '2025-01-01' seen limit 0")) == "fail fail fail"


def test_schema_names_every_difference(engine):
    rules = """
    - schema: {id: integer, Word: text, x: float, day: date, ok: boolean}
    - {schema: {word: text}, allow_extra: true, name: some}
    - {schema: {id: integer, word: integer, x: float, day: date, gone: text}, name: wrong}
    """
    results = engine.check(rules, t={"word": ["a"], "x": [1.5], "day": [date(2025, 1, 1)], "ok": [True]})
    assert statuses(results) == "pass pass fail"
    assert results["wrong"].message == "word is text, not integer; gone is missing; ok is not expected."


def test_reconcile_counts_missing_extra_and_changed_rows_once_each(engine):
    t = {"id": [1, 2, 3, 4, 6, 6], "n": [1.0, None, 3.0, 4.0, 6.0, 6.0], "note": list("abcdef")}
    p = {"id": [1, 2, 3, 5, 6], "n": [1.0, float("nan"), None, 5.0, 6.0], "note": list("xbcde")}
    rules = """
    - {reconcile: p, key: id, columns: [n]}
    - {reconcile: p, key: id, where: id < 3, name: all_columns}
    - {reconcile: p, key: id, columns: n, where: id < 3, name: same}
    """
    some, every, same = engine.check(rules, t=t, p=p)
    assert some.failing_rows == 4
    assert {(row["id"], row["(only in)"]) for row in some.sample} == {(3, "t"), (3, "p"), (4, "t"), (5, "p"), (6, "t")}
    assert (every.failing_rows, {row["id"] for row in every.sample}) == (1, {1})
    assert same.status == "pass"


def test_reconcile_fails_an_empty_table_even_by_percentage(engine):
    [result] = engine.check("[{reconcile: p, key: id, fail_above: 50%}]", t="select 1 id limit 0", p="select 1 id")
    assert (result.status, result.failing_rows) == ("fail", 1)


def positive(frame):
    return frame["n"] > 0


def positive_in_another_order(frame):
    return frame.sort_values("n")["n"] > 0


def negative_rows(frame):
    return frame[frame["n"] < 0]


def exact(frame):
    return frame["n"].max() == 2**60 + 1


def explained(frame):
    return False, f"{len(frame)} rows are too few"


def asserting(frame):
    assert frame.empty, "there are rows"


def silent(frame):
    pass


def crashing(frame):
    return frame["nope"]


def test_python_functions_give_rows_or_a_verdict(engine):
    names = ["positive", "positive_in_another_order", "negative_rows", "exact", "asserting", "silent", "crashing"]
    rules = [{"python": f"{__name__}:{name}"} for name in names]
    rules.append({"python": f"{__name__}:explained", "where": "n > 0"})
    results = engine.check(rules, t={"n": [2**60 + 1, None, -1, 7]})
    assert statuses(results) == "fail fail fail pass fail error error fail"
    assert [failing(results[index]) for index in range(3)] == [[3]] * 3
    assert results["python_explained"].message == "2 rows are too few"
    assert "KeyError" in results["python_crashing"].message


@pytest.mark.parametrize(
    ("newest", "limit", "status"),
    [
        (datetime(2025, 3, 12, 10), "2h", "pass"),
        (datetime(2025, 3, 12, 9, 59, 59), "120m", "fail"),
        (datetime(2025, 3, 12, 12, 5, tzinfo=UTC), "1h", "pass"),
        (datetime(2025, 3, 12, 12, 5, 1, tzinfo=UTC), "1h", "fail"),
        (date(2025, 3, 12), "1s", "pass"),
        (date(2025, 3, 11), "12h", "pass"),
        (date(2025, 3, 10), "1d", "fail"),
        (date(2025, 3, 13), "1d", "fail"),
        (date(9999, 12, 31), "1d", "fail"),
    ],
    ids=str,
)
def test_freshness_at_noon(engine, newest, limit, status):
    t = {"seen": [newest.replace(year=2001), None, newest]}
    assert statuses(engine.check([{"freshness": "seen", "max_age": limit}], t=t)) == status


def test_timestamps_without_a_zone_are_in_the_files(engine):
    rules = """
    timezone: Pacific/Auckland
    rules:
      - {freshness: local, max_age: 12h}
      - {freshness: instant, max_age: 12h}
      - {between: local, max: "2025-03-11T23:00Z"}
      - {between: instant, min: 2025-03-13 01:00}
      - expression: local < instant
      - expression: cast(instant as date) = current_date and current_date = date '2025-03-13'
    """
    t = {"local": [datetime(2025, 3, 12, 12)], "instant": [datetime(2025, 3, 12, 12, tzinfo=UTC)]}
    results = engine.check(rules, t=t)
    assert statuses(results) == "fail pass pass pass pass pass"
    assert results[0].value == 13 * 3600


@pytest.mark.parametrize(
    ("newest", "now", "status"),
    [
        (datetime(2025, 3, 29, 12), "2025-03-30T12:30+02:00", "pass"),  # a day of 23 hours
        (datetime(2025, 10, 25, 12), "2025-10-26T11:30+01:00", "fail"),  # and one of 25
    ],
)
def test_an_age_is_elapsed_time_when_clocks_change(engine, newest, now, status):
    rules = {"timezone": "Europe/Berlin", "rules": [{"freshness": "seen", "max_age": "1d"}]}
    assert statuses(engine.check(rules, t={"seen": [newest]}, now=now)) == status


@pytest.mark.parametrize(
    ("newest", "now", "status"),
    [
        (datetime(2025, 3, 11, 5), "2025-03-12T06:59+01:00", "pass"),  # not due yet
        (datetime(2025, 3, 11, 5), "2025-03-12T07:00+01:00", "fail"),
        (datetime(2025, 3, 12, 5), "2025-03-12T07:00+01:00", "pass"),
        (datetime(2025, 3, 14, 5), "2025-03-16T20:00+01:00", "pass"),  # nothing is due at the weekend
    ],
)
def test_a_deadline_asks_for_a_change_since_the_one_before(warehouse_engine, newest, now, status):
    rules = {"timezone": "Europe/Berlin", "rules": [{"freshness": "seen", "deadline": "0 7 * * 1-5"}]}
    assert statuses(warehouse_engine.check(rules, t={"seen": [newest]}, now=now)) == status


def test_a_deadline_in_the_hour_that_happens_twice(store_engine):
    rules = {"timezone": "Europe/Berlin", "rules": [{"freshness": "seen", "deadline": "*/10 * * * *"}]}
    t = {"seen": [datetime(2025, 10, 26, 0, 25, tzinfo=UTC)]}
    assert statuses(store_engine.check(rules, t=t, now="2025-10-26T00:31Z")) == "pass"
    assert statuses(store_engine.check(rules, t=t, now="2025-10-26T01:31Z")) == "fail"
