"""The `anomaly` rule's keys and verdicts, without a ledger."""

from datetime import date, timedelta

import pyarrow as pa
import pytest

import assay
from assay.errors import RuleFileError

DAYS = [date(2024, 1, 1) + timedelta(days=day) for day in range(30)]
# Ten rows a day of each kind, but on the last day none of kind b.
SALES = pa.Table.from_pylist(
    [{"day": day, "kind": kind, "amount": 5} for day in DAYS for kind in "ab" * 10 if (day, kind) != (DAYS[-1], "b")]
)


def check(rule, **file):
    partition = {"column": "day", "every": "day", "start": "2024-01-01"}
    return assay.check(SALES, {"table": "sales", "partition": partition, "rules": [rule], **file})[0]


def test_earlier_partitions_are_history_and_it_warns_by_default():
    result = check({"anomaly": "count(*)"})
    assert (result.status, result.value, result.expected, result.blocking) == ("warn", 10, (19, 21), False)
    assert result.message == "Warns in 1 of 30 partitions. 2024-01-30: count(*) is 10; expected from 19 to 21."


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ({"anomaly": "count(*)", "severity": "fail"}, "fail"),
        ({"anomaly": "count(*)", "tolerance": "50%"}, "pass"),
        ({"anomaly": "count(*)", "where": "kind = 'a'"}, "pass"),
        ({"anomaly": "count(*)", "where": "kind = 'b'"}, "warn"),
        ({"anomaly": "sum(amount)::decimal(9, 2) / 3"}, "warn"),
        ({"anomaly": "avg(amount)"}, "pass"),
        ({"anomaly": "avg(amount)", "where": "kind = 'b'"}, "warn"),
        ({"anomaly": "max('inf'::double)"}, "warn"),
        ({"anomaly": "max(kind)"}, "error"),
        ({"anomaly": "amount"}, "error"),
        ({"anomaly": "count(*) / (select count(*) from sales)"}, "error"),
    ],
    ids=str,
)
def test_verdicts(rule, status):
    assert check(rule).status == status


def test_without_partitions_or_a_ledger_it_passes_and_says_why():
    result = assay.check(SALES, [{"anomaly": "count(*)"}])[0]
    assert (result.status, result.value) == ("pass", 590)
    assert "no history" in result.message


def test_a_sensitive_value_is_not_kept_but_a_count_of_it_is():
    result = check({"anomaly": "max(amount)"}, sensitive=["amount"])
    assert (result.status, result.value, result.expected) == ("error", None, None)
    assert "sensitive" in result.message
    assert check({"anomaly": "count(amount)"}, sensitive=["amount"]).value == 10


@pytest.mark.parametrize(
    ("rule", "key"),
    [
        ("{anomaly: count(*), tolerance: 0.05}", "tolerance"),
        ("{anomaly: count(*), tolerance: 100%}", "tolerance"),
        ("{anomaly: count(*), deviations: 0}", "deviations"),
        ("{schema_change: false}", "schema_change"),
        ("{schema_change: true, where: amount > 0}", "where"),
    ],
)
def test_bad_keys_are_refused(rule, key):
    with pytest.raises(RuleFileError, match=f"line 2: {key}"):
        assay.check(SALES, f"rules:\n  - {rule}")
