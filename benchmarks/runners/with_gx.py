"""The workload as one Great Expectations suite on a Postgres table, asked for counts and no rows."""

import sys
from datetime import datetime, timedelta
from typing import Any

import great_expectations as gx
import great_expectations.expectations as expect

from benchmarks import workload
from benchmarks.runners import report

_ORPHANS = """
    SELECT o.customer_id FROM {batch} o LEFT JOIN customers c ON c.customer_id = o.customer_id
    WHERE o.customer_id IS NOT NULL AND c.customer_id IS NULL"""


def _expectations() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for column in workload.REQUIRED:
        found[f"not_null_{column}"] = expect.ExpectColumnValuesToNotBeNull(column=column)
    for column in ("order_id", "email"):
        found[f"unique_{column}"] = expect.ExpectColumnValuesToBeUnique(column=column)
    for column, values in workload.SETS.items():
        found[f"in_set_{column}"] = expect.ExpectColumnValuesToBeInSet(column=column, value_set=values)
    for column, (low, high) in workload.RANGES.items():
        found[f"between_{column}"] = expect.ExpectColumnValuesToBeBetween(column=column, min_value=low, max_value=high)
    for column, pattern in workload.PATTERNS.items():
        found[f"matches_{column}"] = expect.ExpectColumnValuesToMatchRegex(column=column, regex=f"^{pattern}$")
    for column, (low, high) in workload.LENGTHS.items():
        bounds = {"min_value": low, "max_value": high}
        found[f"length_{column}"] = expect.ExpectColumnValueLengthsToBeBetween(column=column, **bounds)
    for name, (left, right) in workload.COMPARISONS.items():
        found[name] = expect.ExpectColumnPairValuesAToBeGreaterThanB(
            column_A=right, column_B=left, or_equal=True, ignore_row_if="either_value_is_missing"
        )
    oldest = datetime.now() - timedelta(days=workload.MAX_AGE_DAYS)
    return found | {
        "references_customer_id": expect.UnexpectedRowsExpectation(unexpected_rows_query=_ORPHANS),
        "row_count": expect.ExpectTableRowCountToBeBetween(min_value=1),
        "mean_amount": expect.ExpectColumnMeanToBeBetween(column="amount", min_value=100, max_value=2000),
        "freshness": expect.ExpectColumnMaxToBeBetween(column="created_at", min_value=oldest),
    }


def _failing(outcome: Any) -> int:
    if outcome.expectation_config.type == "unexpected_rows_expectation":
        return int(outcome.result["observed_value"])
    return int(outcome.result.get("unexpected_count", not outcome.success))


def main(url: str) -> None:
    context = gx.get_context(mode="ephemeral")
    source = context.data_sources.add_postgres("shop", connection_string=url.replace("://", "+psycopg2://"))
    batch = source.add_table_asset("orders", table_name="orders").add_batch_definition_whole_table("all").get_batch()
    expectations = _expectations()
    for name, expectation in expectations.items():
        expectation.meta = {"name": name}
    suite = gx.ExpectationSuite("orders", expectations=list(expectations.values()))
    outcomes = batch.validate(suite, result_format={"result_format": "BASIC", "partial_unexpected_count": 0}).results
    report({outcome.expectation_config.meta["name"]: _failing(outcome) for outcome in outcomes})


if __name__ == "__main__":
    main(sys.argv[1])
