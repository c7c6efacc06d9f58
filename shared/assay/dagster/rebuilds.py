"""Incidents for downstream assets: one opens when an asset's step fails, and ends when it is next built."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from assay.errors import scrub
from assay.ledger import Ledger
from assay.results import DOWNSTREAM
from assay.settings import Settings


def cause_of(failure: dg.DagsterEvent) -> str:
    error = getattr(failure.event_specific_data, "error", None)
    message = (error.cause or error).message if error else failure.message or "The run failed."
    return scrub(message.strip().removeprefix("dagster._core.definitions.events.Failure: "))


def causes(
    run: dg.DagsterRun, assets: Sequence[dg.AssetsDefinition], failures: Collection[dg.DagsterEvent]
) -> dict[dg.AssetKey, str]:
    """Why each asset failed. `failures` are those of the run's steps; or its own, if it died with no step at fault."""
    return {
        key: cause_of(failure)
        for failure in failures
        for asset in assets
        if (failure.step_key.partition(".")[0] == asset.node_def.name if failure.step_key else run.asset_selection)
        for key in asset.keys
    }


def record(
    settings: Settings,
    instance: dg.DagsterInstance,
    run: dg.DagsterRun,
    assets: Sequence[dg.AssetsDefinition],
    failed: Mapping[dg.AssetKey, str],
) -> None:
    stored = instance.get_run_record_by_id(run.run_id)
    ended = datetime.fromtimestamp(stored.end_time, UTC) if stored and stored.end_time else datetime.now(UTC)
    with Ledger(settings.ledger_url) as ledger:
        for spec in (spec for asset in assets for spec in asset.specs):
            if run.asset_selection and spec.key not in run.asset_selection:
                continue
            name, latest = spec.key.to_user_string(), instance.get_latest_materialization_event(spec.key)
            if latest and latest.run_id == run.run_id:
                ledger.record_rebuilt(name, run_id=run.run_id, at=ended)
            elif spec.key in failed:
                owner = next(iter(spec.owners), "team:quality")
                ledger.record_crash(name, DOWNSTREAM, failed[spec.key], run_id=run.run_id, owner=owner, at=ended)


def sensors(settings: Settings, assets: Sequence[dg.AssetsDefinition]) -> list[dg.SensorDefinition]:
    # Dagster hands such a sensor only a few runs at each tick.
    often: dict[str, Any] = {"default_status": dg.DefaultSensorStatus.RUNNING, "minimum_interval_seconds": 10}

    @dg.run_failure_sensor(**often)
    def downstream_failures(context: dg.RunFailureSensorContext) -> None:
        """Opens an incident for each downstream asset that failed."""
        failures = context.get_step_failure_events() or [context.failure_event]
        record(settings, context.instance, context.dagster_run, assets, causes(context.dagster_run, assets, failures))

    @dg.run_status_sensor(run_status=dg.DagsterRunStatus.SUCCESS, **often)
    def downstream_recoveries(context: dg.RunStatusSensorContext) -> None:
        """Ends the incident of each downstream asset that was built."""
        record(settings, context.instance, context.dagster_run, assets, {})

    return [downstream_failures, downstream_recoveries]
