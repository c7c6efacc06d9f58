"""Runs a workspace's assets through Dagster in this process, with no daemon."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import dagster as dg

from assay.dagster import names, rebuilds, workspace
from assay.dagster.location import PREFIXES, Location, Step, on_read, on_step
from assay.dagster.partitions import partitions_of
from assay.errors import AssayError, did_you_mean
from assay.results import Gate
from assay.settings import Settings
from assay.tablefile import TableFile

_SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Downstream:
    name: str
    outcome: str  # built, skipped or failed
    why: str = ""


@dataclass
class Session:
    settings: Settings
    instance: dg.DagsterInstance
    loaded: list[tuple[dg.Definitions, list[Location]]]
    progress: Callable[[Step | Downstream], None]
    steps: list[Step] = field(default_factory=list)
    downstream: list[Downstream] = field(default_factory=list)

    def locations(self, gate: Gate) -> list[tuple[dg.Definitions, Location]]:
        return [(defs, found) for defs, locations in self.loaded for found in locations if found.gate == gate]

    def files(self, gate: Gate) -> list[TableFile]:
        return [file for _, location in self.locations(gate) for file in location.files]

    def file(self, gate: Gate, table: str) -> TableFile | None:
        return next((file for file in self.files(gate) if file.table.casefold() == table.casefold()), None)

    def require(self, table: str) -> None:
        known = [file.table for gate in PREFIXES for file in self.files(gate)]
        if table.casefold() not in map(str.casefold, known):
            raise AssayError(f"This workspace has no table '{table}'.{did_you_mean(table, known)}")

    def run(
        self, gate: Gate, wanted: Callable[[TableFile], bool] = lambda _: True, tags: Mapping[str, str] | None = None
    ) -> list[Step]:
        """The wanted tables of a gate, parents first, in as few runs as their partitions allow."""
        start = len(self.steps)
        for defs, location in self.locations(gate):
            for files in _compatible([file for file in location.files if wanted(file)]):
                keys = [location.key(file) for file in files if gate == "freshness" or not file.in_place]
                selection = dg.AssetSelection.assets(*keys) | dg.AssetSelection.checks_for_assets(
                    *map(location.key, files)
                )
                result = self._execute(defs, f"assay_{gate}", selection, tags)
                reached = {step.file for step in self.steps[start:]}
                for file in files:
                    if file not in reached:
                        self._note(Step(gate, file, [], _cause(result) or "Its step did not run."))
        return self.steps[start:]

    def run_downstream(self, tables: Collection[TableFile] | None = None) -> None:
        """Every other asset, unless a table that it rests on was held back; or only those that rest on `tables`."""
        owned = {
            location.key(file) for gate in PREFIXES for _, location in self.locations(gate) for file in location.files
        }
        held = {
            names.asset_key("published", s.file.name): s.file.table
            for s in self.steps
            if s.gate != "freshness" and s.stopped
        }
        for defs, _ in self.loaded:
            others = [
                asset for asset in defs.assets or () if isinstance(asset, dg.AssetsDefinition) and asset.is_executable
            ]
            specs = {spec.key: spec for asset in others for spec in asset.specs if spec.key not in owned}
            ready = []
            for key, spec in specs.items():
                above = _above(key, specs)
                if tables is not None and not above & {names.asset_key("published", file.name) for file in tables}:
                    continue
                if blocked := sorted(held[parent] for parent in above if parent in held):
                    self._note(Downstream(key.to_user_string(), "skipped", f"{', '.join(blocked)} did not pass"))
                elif spec.partitions_def is not None:
                    self._note(Downstream(key.to_user_string(), "skipped", "it is partitioned; launch it from Dagster"))
                else:
                    ready.append(key)
            if ready:
                result = self._execute(defs, "assay_downstream", dg.AssetSelection.assets(*ready), None)
                causes = rebuilds.causes(result.dagster_run, others, _failures(result))
                rebuilds.record(self.settings, self.instance, result.dagster_run, others, causes)
                for key in ready:
                    self._note(_fate(key, result, causes, _above(key, specs)))

    def _note(self, event: Step | Downstream) -> None:
        if isinstance(event, Step):
            self.steps.append(event)
        else:
            self.downstream.append(event)
        self.progress(event)

    def _execute(
        self, defs: dg.Definitions, name: str, selection: dg.AssetSelection, tags: Mapping[str, str] | None
    ) -> dg.ExecuteInProcessResult:
        job = dg.define_asset_job(name, selection)
        parts = dg.Definitions(assets=defs.assets, asset_checks=defs.asset_checks, resources=defs.resources, jobs=[job])
        token = on_step.set(self._note)
        try:
            with workspace.quiet():
                return parts.resolve_job_def(name).execute_in_process(
                    _SILENT, self.instance, raise_on_error=False, tags=tags
                )
        except dg.DagsterError as error:
            raise AssayError(f"Dagster could not run {name}: {error}") from None
        finally:
            on_step.reset(token)


def _compatible(files: Sequence[TableFile]) -> Iterator[list[TableFile]]:
    """The files in order, cut wherever the way of partitioning changes."""
    group: list[TableFile] = []
    cut = None
    for file in files:
        if (own := partitions_of(file)) is not None:
            if cut is not None and own != cut:
                yield group
                group = []
            cut = own
        group.append(file)
    if group:
        yield group


def _above(key: dg.AssetKey, specs: Mapping[dg.AssetKey, dg.AssetSpec]) -> set[dg.AssetKey]:
    parents = {dep.asset_key for dep in specs[key].deps} - {key} if key in specs else set()
    return parents.union(*(_above(parent, specs) for parent in parents))


def _fate(
    key: dg.AssetKey, result: dg.ExecuteInProcessResult, causes: Mapping[dg.AssetKey, str], above: set[dg.AssetKey]
) -> Downstream:
    name = key.to_user_string()
    if any(event.asset_key == key for event in result.get_asset_materialization_events()):
        return Downstream(name, "built")
    if key in causes:
        return Downstream(name, "failed", causes[key])
    if failed := sorted(parent.to_user_string() for parent in above & causes.keys()):
        return Downstream(name, "skipped", f"{', '.join(failed)} failed")
    return Downstream(name, "skipped" if result.success else "failed", _cause(result))


def _failures(result: dg.ExecuteInProcessResult) -> list[dg.DagsterEvent]:
    return [event for event in result.all_events if event.is_step_failure]


def _cause(result: dg.ExecuteInProcessResult) -> str:
    return next(map(rebuilds.cause_of, _failures(result)), "")


@contextmanager
def open_session(folder: Path, progress: Callable[[Step | Downstream], None]) -> Iterator[Session]:
    settings = Settings.find(folder)
    loaded = []
    for entry in workspace.entries(settings.root):
        locations: list[Location] = []
        on_read.set(locations.append)
        loaded.append((entry.load(), locations))
    with workspace.open_instance(settings) as instance:
        yield Session(settings, instance, loaded, progress)
