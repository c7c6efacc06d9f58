"""The quality location: for each rule file, one op that checks a table and publishes it, or checks it in place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import dagster as dg

from assay.dagster import downstream, names, partitions, rebuilds, verdicts
from assay.dagster.jobs import Jobs
from assay.dagster.location import Location, raise_crashes
from assay.dagster.sensor import PENDING_TAG, publication_sensor
from assay.gates import quality, stored, versions
from assay.gates.desk import Run
from assay.gates.layout import RAW
from assay.gates.traits import Traits
from assay.results import Attempt
from assay.tablefile import TableFile
from assay.warehouse import open_store, open_warehouse

_DELIVERY = "All ingestion rules have run on this version of the raw table."


def _work(location: Location, context: Any, file: TableFile, publishes: bool, run: Run) -> list[Attempt]:
    url = location.settings.warehouse_url
    with open_store(url) if publishes else open_warehouse(url) as warehouse:
        traits = Traits.of(file, None if file.in_place else versions.read(warehouse, RAW, file.table))
        run = replace(run, window=partitions.window(context, file, traits))
        if publishes:
            return quality.publish(warehouse, file, run, only_pending=PENDING_TAG in context.run.tags)  # type: ignore[arg-type]
        return stored.check_stored(warehouse, file, run, "quality")


def _published_table(location: Location, file: TableFile, place: int) -> dg.AssetsDefinition:
    key = location.key(file)

    @dg.multi_asset(
        name=names.op_name("check", key),
        specs=[
            location.spec(file, deps=[names.asset_key("raw", file.name)], partitions_def=partitions.partitions_of(file))
        ],
        check_specs=[
            verdicts.delivery_spec(key, _DELIVERY, blocking=True),
            *verdicts.rule_specs(file, key, blocking=True),
        ],
        can_subset=True,
        backfill_policy=partitions.backfill_policy([file]),
        op_tags={"dagster/priority": str(-place)},  # parents first, without a dependency that a block would break
    )
    def publish(context: dg.AssetExecutionContext) -> Iterator[Any]:
        step = location.step(context, file, partial(_work, location, context, file, key in context.selected_asset_keys))
        yield from partitions.materializations(context, file, key, step.attempts)
        yield from location.check_results(context, step)
        raise_crashes([step])

    return publish


def _checks_in_place(location: Location, file: TableFile) -> dg.AssetChecksDefinition:
    key = location.key(file)

    @dg.multi_asset_check(
        name=names.op_name("check", key), specs=verdicts.rule_specs(file, key, blocking=True), can_subset=True
    )
    def check(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        step = location.step(context, file, partial(_work, location, context, file, False))
        yield from location.check_results(context, step)
        raise_crashes([step])

    return check


def quality_definitions(tables: str | PathLike[str], assets: Sequence[dg.AssetsDefinition] = ()) -> dg.Definitions:
    """The quality location, from a folder of rule files. `assets` are downstream: they run after each publication."""
    location = Location.read("quality", tables)
    gated = [file for file in location.files if not file.in_place]
    in_place = [file for file in location.files if file.in_place]
    for file in gated:
        location.require_store(file)
    for file in in_place:
        if not file.rules:
            raise file.problem("table", "a table that is checked in place needs rules.")
    jobs = Jobs(location)
    jobs.add("check_and_publish", "Publishes each raw table that passes its rules.", gated, scheduled=lambda _: True)
    jobs.add(
        "check_published", "Judges the stored tables, and changes no rows.", location.files,
        assets=False, scheduled=lambda file: file.in_place,
    )  # fmt: skip
    return jobs.definitions(
        assets=[
            *(_published_table(location, file, place) for place, file in enumerate(gated)),
            *(location.spec(file, skippable=False) for file in in_place),
            *downstream.following(assets, known={location.key(file) for file in location.files}),
        ],
        asset_checks=[_checks_in_place(location, file) for file in in_place],
        sensors=[
            *([publication_sensor(location, gated)] if gated else []),
            *([downstream.sensor(), *rebuilds.sensors(location.settings, assets)] if assets else []),
        ],
        resources={"warehouse": downstream.WarehouseResource(workspace=str(location.settings.root))},
    )
