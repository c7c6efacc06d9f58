"""A location's jobs, their schedules, and the sensor that notices when one crashes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from assay.dagster import names
from assay.dagster.location import Location
from assay.dagster.partitions import partitions_of
from assay.tablefile import TableFile


def by_partitions(files: Sequence[TableFile]) -> list[list[TableFile]]:
    """A job can be partitioned in only one way. Tables without partitions join the first group."""
    cuts = {file: None if file.in_place else partitions_of(file) for file in files}
    first = next((cut for cut in cuts.values() if cut is not None), None)
    groups: dict[Any, list[TableFile]] = {first: []}
    for file, cut in cuts.items():
        groups.setdefault(first if cut is None else cut, []).append(file)
    return [group for group in groups.values() if group]


class Jobs:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.jobs: list[Any] = []
        self.schedules: list[dg.ScheduleDefinition] = []
        self.tables: dict[str, list[TableFile]] = {}

    def add(
        self,
        name: str,
        description: str,
        files: Sequence[TableFile],
        *,
        assets: bool = True,
        checks: bool = True,
        scheduled: Callable[[TableFile], bool] = lambda _: False,
    ) -> None:
        """One job, and another, named after its first table, for each further way of partitioning."""
        groups = [list(files)] if self.location.gate == "freshness" and files else by_partitions(files)
        for index, group in enumerate(groups):
            keys = [self.location.key(file) for file in group]
            selection: dg.AssetSelection = dg.AssetSelection.assets(*keys)
            if not assets or not checks:
                selection = selection.without_checks() if assets else dg.AssetSelection.checks_for_assets(*keys)
            job_name = names.op_name(name, dg.AssetKey(keys[0].path[1:])) if index else name
            job = dg.define_asset_job(job_name, selection, description=description)
            self.jobs.append(job)
            self.tables[job_name] = group
            due = defaultdict(list)
            for file in group:
                if file.header.schedule and scheduled(file):
                    due[file.header.schedule, file.header.timezone or "UTC"].append(file)
            self.schedules += [self._schedule(job, *when, tables, assets) for when, tables in due.items()]

    def _schedule(self, job: Any, cron: str, zone: str, files: list[TableFile], assets: bool) -> dg.ScheduleDefinition:
        keys = [self.location.key(file) for file in files]
        checks = [
            dg.AssetCheckKey(self.location.key(file), names.slug(rule.name)) for file in files for rule in file.rules
        ]

        def request(_: dg.ScheduleEvaluationContext) -> dg.RunRequest:
            return (
                dg.RunRequest(asset_selection=keys)
                if assets
                else dg.RunRequest(asset_selection=[], asset_check_keys=checks)
            )

        return dg.ScheduleDefinition(
            name=names.slug(f"{job.name} {cron} {zone}"),
            job=job,
            cron_schedule=cron,
            execution_timezone=zone,
            execution_fn=request,
            description=", ".join(file.table for file in files),
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )

    def definitions(self, *, sensors: Sequence[Any] = (), **parts: Any) -> dg.Definitions:
        """Steps run in the run's own process: they wait on the warehouse, and a process for each costs seconds."""
        location = self.location

        @dg.run_failure_sensor(name=f"{location.gate}_crashes", default_status=dg.DefaultSensorStatus.RUNNING)
        def crashes(context: dg.RunFailureSensorContext) -> None:
            """Opens an incident for each table that a failed run left without a verdict."""
            run = context.dagster_run
            keys = {*(run.asset_selection or ()), *(check.asset_key for check in run.asset_check_selection or ())}
            files = (
                [f for f in location.files if location.key(f) in keys] if keys else self.tables.get(run.job_name, [])
            )
            location.record_crash(files, context.failure_event.message or "The run failed.", run.run_id)

        return dg.Definitions(
            jobs=self.jobs,
            schedules=self.schedules,
            sensors=[*sensors, crashes],
            executor=dg.in_process_executor,
            **parts,
        )
