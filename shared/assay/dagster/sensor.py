"""The sensor that carries new raw versions to the quality gate. The warehouse's records are its only truth."""

import json
import time
from collections.abc import Sequence

import dagster as dg

from assay.dagster.location import Location
from assay.dagster.names import asset_key
from assay.errors import WarehouseError
from assay.gates import quality, versions
from assay.tablefile import TableFile
from assay.warehouse import open_warehouse

PENDING_TAG = "assay/pending"  # the run attempts only the partitions whose inputs have changed
FIRST_RETRY, LAST_RETRY = 30, 3600  # seconds before a run that left its work undone is followed by another

_UNDER_WAY = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


def _under_way(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """An old run is not waited for: its process may have died unnoticed, and the table's lock keeps two apart."""
    records = instance.get_run_records(dg.RunsFilter(statuses=_UNDER_WAY))
    return [record.dagster_run for record in records if time.time() - record.create_timestamp.timestamp() < LAST_RETRY]


def _waits_for(run: dg.DagsterRun, file: TableFile) -> bool:
    """Judged while a parent is on its way, a table would fail on keys that are about to arrive, and raise an alarm."""
    selection = run.asset_selection or set()
    if PENDING_TAG in run.tags:
        return any(asset_key("published", name) in selection for name in (file.name, *file.parents))
    loads_all = not selection and not run.asset_check_selection and run.job_name.startswith("load_and_check")
    return any(loads_all or asset_key("raw", name) in selection for name in file.parents)


def publication_sensor(location: Location, files: Sequence[TableFile]) -> dg.SensorDefinition:
    @dg.sensor(
        asset_selection=dg.AssetSelection.assets(*map(location.key, files)),
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def publish_new_versions(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Runs a table when its raw version, a referenced table's version or its rules have changed."""
        try:
            with open_warehouse(location.settings.warehouse_url, wait=2) as warehouse:
                books = quality.read_books(warehouse)
        except WarehouseError as error:
            return dg.SkipReason(str(error))
        pending = {
            file: versions.digest(sorted(due.values())) for file in files if (due := quality.pending(file, books))
        }
        if not pending:
            return dg.SensorResult(skip_reason="Every raw version has been attempted.", cursor="{}")
        busy = _under_way(context.instance)
        before, asked, due_now = json.loads(context.cursor or "{}"), {}, []
        for file, work in pending.items():
            last_work, not_before, pause = before.get(file.table, (None, 0, 0))
            if any(_waits_for(run, file) for run in busy):
                work = last_work
            elif work != last_work or time.time() >= not_before:
                pause = min(2 * pause, LAST_RETRY) if work == last_work else FIRST_RETRY
                not_before = time.time() + pause
                due_now.append(location.key(file))
            asked[file.table] = (work, not_before, pause)
        if not due_now:
            return dg.SkipReason(
                "Waiting for a run that is under way, or before retrying one that left its work undone."
            )
        request = dg.RunRequest(asset_selection=due_now, tags={PENDING_TAG: "true"})
        return dg.SensorResult([request], cursor=json.dumps(asked))

    return publish_new_versions
