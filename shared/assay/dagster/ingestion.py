"""The ingestion location: one subsettable multi-asset that loads `raw/<table>`, with its checks inside."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, cast, get_args

import dagster as dg

from assay.dagster import partitions, verdicts
from assay.dagster.jobs import Jobs
from assay.dagster.location import Location, raise_crashes
from assay.errors import AssayError
from assay.gates import ingestion, stored
from assay.gates.batches import Origin
from assay.gates.desk import Run
from assay.gates.traits import Traits
from assay.results import Attempt
from assay.tablefile import TableFile
from assay.warehouse import open_store

ORIGIN_TAG = "assay/batch"  # set by `assay override` and `assay quarantine replay`
_DELIVERY = "The source can be read, has rows, and keeps the table's columns."


def _work(location: Location, context: dg.AssetExecutionContext, file: TableFile, run: Run) -> list[Attempt]:
    run = replace(run, window=partitions.window(context, file, Traits.of(file)))
    origin = context.run.tags.get(ORIGIN_TAG, "source")
    if origin not in get_args(Origin):
        raise AssayError(f"The tag {ORIGIN_TAG} is one of {', '.join(get_args(Origin))}, not '{origin}'.")
    with open_store(location.settings.warehouse_url) as store:
        if location.key(file) in context.selected_asset_keys:
            return ingestion.load(store, file, run, cast(Origin, origin))
        return stored.check_raw(store, file, run)


def _raw_tables(location: Location) -> dg.AssetsDefinition:
    # A blocking check would fail the whole step, and so stop what is downstream of the healthy tables too.
    # Withholding a blocked table's materialization stops only its own.
    checks = [
        spec
        for file in location.files
        for spec in (
            verdicts.delivery_spec(location.key(file), _DELIVERY, blocking=False),
            *verdicts.rule_specs(file, location.key(file), blocking=False),
        )
    ]

    @dg.multi_asset(
        specs=[location.spec(file, partitions_def=partitions.partitions_of(file)) for file in location.files],
        check_specs=checks,
        can_subset=True,
        backfill_policy=partitions.backfill_policy(location.files),
    )
    def load(context: dg.AssetExecutionContext) -> Iterator[Any]:
        steps = []
        wanted = {*context.selected_asset_keys, *(check.asset_key for check in context.selected_asset_check_keys)}
        for file in location.files:
            if location.key(file) in wanted:
                steps.append(step := location.step(context, file, partial(_work, location, context, file)))
                yield from partitions.materializations(context, file, location.key(file), step.attempts)
                yield from location.check_results(context, step)
        raise_crashes(steps)

    return load


def ingestion_definitions(tables: str | PathLike[str]) -> dg.Definitions:
    """The ingestion location, from a folder of rule files."""
    location = Location.read("ingestion", tables)
    for file in location.files:
        source = file.header.source
        if file.in_place:
            raise file.problem(
                "table", "ingestion loads into raw, so the name has no schema; quality checks tables in place."
            )
        if not source or not (source.path or source.python or source.url_env):
            raise file.problem("source", "ingestion needs a source with `path`, `python` or `url_env`.")
        location.require_store(file)
    jobs = Jobs(location)
    jobs.add("load_and_check", "Loads each table that passes its rules.", location.files, scheduled=lambda _: True)
    jobs.add(
        "load_only", "Loads without rules. Nothing is published until they have run.", location.files, checks=False
    )
    jobs.add("check_raw", "Judges the stored raw tables, and changes no rows.", location.files, assets=False)
    return jobs.definitions(assets=[_raw_tables(location)] if location.files else [])
