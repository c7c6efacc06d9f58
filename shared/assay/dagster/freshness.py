"""The freshness location: observes when each table last changed, checks its age, and sends the alerts."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import dagster as dg

from assay import alerts
from assay.dagster import names, verdicts
from assay.dagster.jobs import Jobs
from assay.dagster.location import Location, Step, raise_crashes
from assay.gates import observing
from assay.gates.desk import Run
from assay.ledger import Ledger
from assay.results import Attempt
from assay.tablefile import TableFile
from assay.warehouse import Warehouse, open_warehouse


def _observation(step: Step, key: dg.AssetKey) -> Iterator[dg.ObserveResult]:
    """What the first freshness rule found, if it found a time."""
    first = next((result for each in step.attempts for result in each.results if result.kind == "freshness"), None)
    if first and (changed := verdicts.metadata(first).get(verdicts.LAST_UPDATED)):
        version = dg.DataVersion(str(first.changed_at))
        yield dg.ObserveResult(asset_key=key, data_version=version, metadata={verdicts.LAST_UPDATED: changed})


def _observed_tables(location: Location) -> dg.AssetsDefinition:
    def spec(file: TableFile) -> dg.AssetSpec:
        published = not file.in_place and not file.header.source
        return location.spec(file, deps=[names.asset_key("published", file.name)] if published else [])

    @dg.multi_observable_source_asset(
        specs=[spec(file) for file in location.files],
        check_specs=[
            s for file in location.files for s in verdicts.rule_specs(file, location.key(file), blocking=False)
        ],
        can_subset=True,
    )
    def observe_tables(context: dg.AssetExecutionContext) -> Iterator[Any]:
        steps, url = [], location.settings.warehouse_url
        with ExitStack() as connections:

            @cache
            def connect() -> Warehouse | None:
                unborn = url.startswith("duckdb:///") and not Path(url.removeprefix("duckdb:///")).exists()
                return None if unborn else connections.enter_context(open_warehouse(url))

            def work(file: TableFile, run: Run) -> list[Attempt]:
                observed = location.key(file) in context.selected_asset_keys
                return observing.observe(connect, file, replace(run, selected=None) if observed else run)

            for file in location.files:
                if location.key(file) in context.selected_asset_keys or location.selected(context, file):
                    steps.append(location.step(context, file, partial(work, file)))
        for step in steps:
            key = location.key(step.file)
            if key in context.selected_asset_keys:
                yield from _observation(step, key)
            yield from location.check_results(context, step)
        raise_crashes(steps)

    return observe_tables


def _alert_sensor(location: Location) -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
    def send_alerts() -> dg.SkipReason:
        """Finds tables whose checks have stopped running, and sends the alerts that the ledger has queued."""
        now = datetime.now(UTC)
        with Ledger(location.settings.ledger_url) as ledger:
            for file in location.files:
                location.watch(ledger, file, now)
            return dg.SkipReason(alerts.tick(ledger, location.settings.root, now) or "Nothing to send.")

    return send_alerts


def freshness_definitions(tables: str | PathLike[str]) -> dg.Definitions:
    """The freshness location, from a folder of rule files."""
    location = Location.read("freshness", tables)
    for file in location.files:
        if not any(rule.kind == "freshness" for rule in file.rules):
            raise file.problem("rules", "a table in the freshness location needs a `freshness` rule.")
    jobs = Jobs(location)
    jobs.add(
        "observe",
        "Observes when each table last changed, and checks its age.",
        location.files,
        scheduled=lambda _: True,
    )
    return jobs.definitions(
        assets=[_observed_tables(location)] if location.files else [], sensors=[_alert_sensor(location)]
    )
