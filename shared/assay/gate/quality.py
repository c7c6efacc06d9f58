"""The gate as quality sets it: from a snapshot of `raw` into `published`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from assay.checking.scope import folded
from assay.errors import AssayError, RuleError, WarehouseError
from assay.gate import ownership
from assay.gate.context import GateContext, Run
from assay.gate.loads.base import Load
from assay.gate.loads.publication import Publication, Request
from assay.gate.passing import Offer, Ruling, pass_through
from assay.gate.repair import Condition, repair
from assay.gate.standing import Standing
from assay.gate.writing import new_write
from assay.inputs.batch import Target
from assay.inputs.raw import Upstream
from assay.inputs.rolled_back import RolledBack
from assay.partitions import Key
from assay.project.groups import parents_in
from assay.project.pending import Progress
from assay.project.settings import TableSettings
from assay.project.tablefile import TableFile
from assay.results import Attempt
from assay.storage import Storage, books
from assay.storage.layout import PUBLISHED, RAW, Place

Attempts = dict[TableFile, list[Attempt]]


def target_of(storage: Storage, file: TableFile, run: Run) -> Target:
    loaded = None if file.direct else books.index(storage.engine, RAW.place(file.table))
    refused = ownership.is_anothers(storage.engine, place_of(file), file, run.location)
    settings = TableSettings.of(file, loaded) if refused else run.settings(file, "quality", loaded)
    return Target(storage, place_of(file), file, settings, run.clock(), run.window, run.location)


def publish(storage: Storage, group: Mapping[TableFile, Run], *, only_pending: bool = False) -> Attempts:
    """Raises WarehouseError or LedgerError, with `published` as it was."""
    with storage.lease([place_of(file) for file in group]):
        targets = [ownership.claim(target_of(storage, file, run)) for file, run in group.items()]
        offered = offers(targets, group, only_pending=only_pending)
        return dict(zip(group, pass_through(offered, pins_of(group), group_name(storage, list(group))), strict=True))


def place_of(file: TableFile) -> Place:
    return Place(PUBLISHED, file.table, file.team)


def pins_of(group: Collection[TableFile]) -> list[Place]:
    pins = [RAW.place(file.table) for file in group if not file.direct]
    parents = sorted({folded(name) for file in group for name in file.parents})
    pins += (RAW.place(name[-1]) for name in parents if name[:-1] == (RAW.name,))  # a bare name is a published table
    return [*pins, *map(PUBLISHED.place, sorted({name for file in group for name in parents_in(file, PUBLISHED)}))]


def offers(targets: list[Target], runs: Mapping[TableFile, Run], *, only_pending: bool) -> list[Offer]:
    """Of those members of a leased group that are published from `raw`."""
    due, own = _Due(targets, only_pending), [target for target in targets if not target.direct]
    return [_Offer(target, context_of(target, runs[target.file]), due, repair(target)) for target in own]


def group_name(storage: Storage, files: Sequence[TableFile]) -> str:
    """Empty for a table alone, and for tables that only refer to each other."""
    if not files[1:]:
        return ""
    loaded = books.heads(storage.engine, RAW, [file.table for file in files]).values()
    return next(filter(None, [*(f.header.publish_group for f in files), *(head.publish_group for head in loaded)]), "")


def context_of(target: Target, run: Run) -> GateContext:
    return GateContext(target.engine, target.file, "quality", PUBLISHED, target.settings, run)


@dataclass
class _Due:
    """What the tables of one group are due for. It is read within the snapshot."""

    targets: list[Target]
    only_pending: bool

    @cached_property
    def group(self) -> tuple[TableFile, ...]:
        return tuple(target.file for target in self.targets)

    @cached_property
    def progress(self) -> Progress:
        return Progress.read(self.targets[0].engine, self.group)

    @cached_property
    def is_due(self) -> bool:
        return not self.only_pending or any(self.progress.pending(file, self.group) for file in self.group)

    @cached_property
    def has_news(self) -> bool:
        """Whether raw has anything for the group that is neither published nor rolled back."""
        for target in self.targets:
            loaded, current = self.progress.raw[target.index.head.table], target.index.current
            for key, raw in loaded.current.items():
                if key not in current or (
                    current[key].content != raw.kept and not RolledBack(target, loaded).stands(key)
                ):
                    return True
        return False

    def reads_member(self, target: Target) -> bool:
        return bool(parents_in(target.file, PUBLISHED) & {file.table.casefold() for file in self.group})

    def keys(self, target: Target) -> list[Key]:
        """In a group, also what was held with it, and all of a table whose rules read another member."""
        raw = self.progress.raw[target.index.head.table].current.keys()
        wanted = self.progress.pending(target.file, self.group).keys() if self.only_pending else raw
        if not self.group[1:]:
            return target.settings.in_window(wanted, target.window)
        if self.reads_member(target):
            return sorted(raw, key=str)
        return sorted(raw & {*wanted, *(each.partition for each in target.index.blocked)}, key=str)


@dataclass
class _Offer:
    target: Target
    context: GateContext
    due: _Due
    condition: Condition

    def open(self) -> Load | Ruling:
        target, warning = self.target, self.condition.warning
        if loading := self.due.progress.is_loading(self.due.group):
            waits = f"Its group waits for the load of {', '.join(loading)}, which is under way or has crashed."
            return Ruling([self.context.attempt("raw", "idle", note=f"{waits} {warning}".strip())])
        idle = Ruling([self.context.attempt("raw", "idle")])
        if not self.due.is_due and not warning:
            return idle
        target.engine.set_timezone(target.settings.timezone)
        fatal = self._held_at_ingestion()
        upstream, keys = self._upstream(fatal), self.due.keys(target)
        if not keys and not (fatal or warning):
            return idle
        request = Request(
            keys or [max(upstream.index.current, key=str)],  # some attempt must say what is wrong
            self.due.progress.inputs(target.file, self.due.group),
            self._versions_read(upstream),
            fatal,
            [warning] if warning else [],
            self.condition.damaged,
        )
        if target.settings.partitioning:
            self._spare_standing(request, upstream)
        return Publication(target, self.context, upstream, request)

    def _spare_standing(self, request: Request, upstream: Upstream) -> None:
        """Partitions that a run names are judged whatever has changed. A sensor's run reports only what it judges."""
        target, due = self.target, self.due
        if due.reads_member(target):
            return
        request.own_inputs = due.progress.inputs(target.file, due.group, with_parents=False)
        standing = Standing(target, self.context, upstream.rows)
        request.parents = standing.marks
        if request.fatal or request.warnings or (target.window and not due.only_pending) or not upstream.is_intact:
            return
        request.standing = standing.among(request.keys, lambda s: s.own_inputs == request.own_inputs[s.partition])
        if not due.only_pending:
            recalled = standing.recalled(request.keys, request.standing, "raw")
            request.standing, request.recalled = set(recalled), list(recalled.values())
        request.keys = [key for key in request.keys if key not in request.standing]

    def _held_at_ingestion(self) -> list[str]:
        file = self.target.file
        held = self.due.group[1:] and self.due.has_news and self.due.progress.held_at_ingestion(file)
        return [f"A delivery of {file.table} is held at ingestion, {held}, so its group waits."] if held else []

    def _upstream(self, causes: Sequence[str]) -> Upstream:
        target, table = self.target, self.target.file.table
        upstream = Upstream(target, self.due.progress.raw[table.casefold()])
        if not target.settings.covers(TableSettings.of(target.file, upstream.index)):
            raise WarehouseError(f"The settings of raw.{table} changed as this run began; run it again.")
        if upstream.rows is None:
            raise RuleError(" ".join([f"raw.{table} has not been loaded, so there is nothing to publish.", *causes]))
        if not upstream.index.current:
            raise RuleError(f"raw.{table} has no version record, so Assay did not load it.")
        return upstream

    def _versions_read(self, upstream: Upstream) -> dict[str, int]:
        indexes = self.due.progress.parents(self.target.file) | {str(upstream.place).casefold(): upstream.index}
        return {name: index.head.version for name, index in indexes.items()}

    def refuse(self, error: AssayError) -> Ruling:
        """Blocks what is pending, so that the sensor waits for a change before it tries again."""
        context, progress, write = self.context, self.due.progress, new_write(self.target)
        raw, due = progress.raw[write.before.head.table].current, progress.pending(self.target.file, self.due.group)
        blocked = [context.slice(key, raw[key].id, inputs=inputs) for key, inputs in due.items()]
        write.after.blocked = [each for each in write.after.blocked if each.partition not in due]
        write.after.blocked += [replace(each, state="blocked") for each in blocked]
        result = context.refusal(error)
        attempts = [context.attempt("raw", "blocked", [result], partition=key, version=raw[key].id) for key in due]
        return Ruling(attempts or [context.attempt("raw", "blocked", [result])], write)
