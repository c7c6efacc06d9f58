"""Runs the same rules as one op or as an op each. Steps start afresh, so the environment says what to check."""

import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import dagster as dg
import duckdb

from benchmarks import workload
from benchmarks.runners import report

DATABASE, RULES = os.environ["BENCH_DATABASE"], workload.more_rules(int(os.environ["BENCH_RULES"]))


def _job(checks: Any, **resources: Any) -> dg.JobDefinition:
    job = dg.define_asset_job("checks", dg.AssetSelection.all_asset_checks())
    definitions = dg.Definitions(assets=[dg.AssetSpec("orders")], asset_checks=checks, jobs=[job], resources=resources)
    return definitions.resolve_job_def("checks")


def with_assay() -> dg.JobDefinition:
    from assay.dagster import TableChecks, build_checks

    return _job(build_checks([TableChecks("orders", RULES)], database="db"), db=f"duckdb:///{DATABASE}")


def _by_hand(rule: dict[str, Any]) -> dg.AssetChecksDefinition:
    value = rule.get("between") or f"length({rule['length']})"
    query = f"SELECT count(*) FROM orders WHERE {value} NOT BETWEEN {rule['min']} AND {rule['max']}"

    @dg.asset_check(asset="orders", name=rule["name"])
    def check() -> dg.AssetCheckResult:
        with duckdb.connect(DATABASE, read_only=True) as connection:
            [(failing,)] = connection.execute(query).fetchall()
        return dg.AssetCheckResult(passed=not failing, metadata={"failing_rows": failing})

    return check


def op_for_each_rule() -> dg.JobDefinition:
    return _job([_by_hand(rule) for rule in RULES])


def dagster_alone() -> dg.JobDefinition:
    """The least that any one op could cost."""
    specs = [dg.AssetCheckSpec(rule["name"], asset="orders") for rule in RULES]

    @dg.multi_asset_check(specs=specs, can_subset=True)
    def checks() -> Iterator[dg.AssetCheckResult]:
        yield from (dg.AssetCheckResult(check_name=spec.name, passed=True) for spec in specs)

    return _job([checks])


def main(name: str) -> None:
    job = dg.build_reconstructable_job("benchmarks.runners.in_dagster", name)
    with (
        tempfile.TemporaryDirectory() as home,
        dg.DagsterInstance.local_temp(home, overrides={"telemetry": {"enabled": False}}) as instance,
        dg.execute_job(job, instance, raise_on_error=True) as result,
    ):
        report({each.check_name: int(not each.passed) for each in result.get_asset_check_evaluations()})


if __name__ == "__main__":
    main(sys.argv[1])
