"""What a table's source offers a gate, one batch after another."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

from assay.errors import AssayError
from assay.gate import building, holding, upkeep
from assay.gate.context import GateContext, Run
from assay.gate.loads.append import Append
from assay.gate.loads.base import Load
from assay.gate.loads.merge import Merge
from assay.gate.loads.rebuild import Rebuild
from assay.gate.loads.recheck import Recheck, waiting_slices
from assay.gate.loads.replace import Replace
from assay.gate.loads.unchanged import Unchanged
from assay.gate.passing import Ruling
from assay.gate.writing import new_write
from assay.inputs import accumulating, held, in_warehouse, replacing, replay
from assay.inputs.batch import Batch, Origin, Target
from assay.project.groups import parents_in
from assay.results import Attempt
from assay.sql import build
from assay.storage import books, rows
from assay.storage.books import Entry

_LOADS: dict[str, Callable[[Target, GateContext, Batch], Load]] = {"replace": Replace, "append": Append, "merge": Merge}


class Feed:
    """One table's offers, one after another."""

    def __init__(self, target: Target, run: Run, origin: Origin, group: Collection[str] = ()) -> None:
        """`group` names the tables that go through the gate together, in lower case."""
        self.target, self.run, self.origin = target, run, origin
        self.offers: list[SourceOffer] = []
        target.engine.set_timezone(target.settings.timezone)
        marks = dict.fromkeys([*target.settings.sensitive, *in_warehouse.inherited_marks(target)])
        target.settings = replace(target.settings, sensitive=tuple(marks))
        self.warnings = upkeep.keep_up(target, group)
        self.together = target.direct and len(group) > 1
        self.reads_member = bool(parents_in(target.file, target.place.layer) & set(group))

    @property
    def unread(self) -> bool:
        return any(offer.unread for offer in self.offers)

    def context(self) -> GateContext:
        """Made anew each time, since waiting and reading take time."""
        target, layer = self.target, self.target.place.layer
        context = GateContext(target.engine, target.file, layer.gate, layer, target.settings, self.run)
        target.now = context.now
        return context

    def deliveries(self) -> Iterator["SourceOffer"]:
        source = partial(accumulating.batches, together=self.together) if self.target.accumulates else replacing.batches
        batches = {"source": source, "held": held.batches, "quarantine": replay.batches}[self.origin](self.target)
        self.target.engine.set_timezone(self.target.settings.timezone)
        for batch in batches:
            if self.target.model and batch.rows and batch.origin == "source":
                building.hide_derived(self.target, self.run)
            batch.warnings, self.warnings = [*self.warnings, *batch.warnings], []
            self.offers.append(SourceOffer(self.target, self.context(), batch, self.reads_member))
            yield self.offers[-1]
            self.target.engine.set_timezone(self.target.settings.timezone)  # another member's may be in force

    def rechecks(self) -> Iterator["SourceOffer"]:
        index, context = self.target.index, self.context()
        all_run = len(context.selected) == len(self.target.file.rules)
        if all_run and self.target.stored and waiting_slices(index):
            yield SourceOffer(self.target, context, None)

    def idle(self) -> list[Attempt]:
        context, still_held = self.context(), holding.batches_in(self.target.index)
        return context.report([context.attempt("batch", "idle", held=still_held, note=" ".join(self.warnings))])

    def ending(self, mark: str) -> Entry:
        """A source that could not be read leaves no held rows, so the note stays, to hold the table's group."""
        name = self.target.file.table.casefold()
        own = build.all_of(books.of_tables([name]), build.column("since") <= build.text(mark))
        return Entry("loading", [(name, mark, "unread")] * self.unread, own)


@dataclass
class SourceOffer:
    target: Target
    context: GateContext
    batch: Batch | None  # None for stored rows that wait for a rule
    reads_member: bool = False  # its rules read another table of its group
    unread: bool = False  # it was refused, and nothing of it is held

    def open(self) -> Load | Ruling:
        batch, target = self.batch, self.target
        target.engine.set_timezone(target.settings.timezone)
        if batch is None:
            return Recheck(target, self.context)
        if batch.error:
            return self.refuse(batch.error)
        if batch.rows is None or self._has_no_partition(batch):
            write = new_write(target)
            empty = [replace(each, state="loaded") for each in batch.deliveries if target.accumulates]
            write.deliveries = [*batch.settled, *empty]
            if target.accumulates and write.deliveries:
                holding.hold_instead(target, write, [each.id for each in write.deliveries])
            if target.accumulates and batch.offered:
                write.after.head = replace(write.after.head, listing=accumulating.listing_mark(target, batch.offered))
            note, still_held = " ".join([*batch.warnings, *batch.remarks]), holding.batches_in(write.after)
            return Ruling([self.context.attempt("batch", "idle", note=note, held=still_held)] * bool(note), write)
        if target.file.query and not target.accumulates:
            return Rebuild(target, self.context, batch)
        if batch.unchanged:
            return Unchanged(target, self.context, batch, recalls=not self.reads_member)
        load = _LOADS[target.file.header.load](target, self.context, batch)
        return self._without_rolled_back(load) if isinstance(load, Replace) and target.direct else load

    def _without_rolled_back(self, load: Replace) -> Load | Ruling:
        """A direct table's restored slices stand until the source has something new for them."""
        standing, cut, batch = load.rolled_back_keys(), load.partitioning, load.batch
        if not standing:
            return load
        batch = replace(
            batch, offered="", remarks=[*batch.remarks, "What was rolled back is left out until it changes."]
        )
        if cut is None or load.whole or set(standing) == set(load.keys):
            return Ruling([self.context.attempt("batch", "idle", note=" ".join([*batch.warnings, *batch.remarks]))])
        rest = [key for key in load.keys if key not in standing]
        return Replace(
            self.target, self.context, replace(batch, rows=cut.outside(load.engine, load.arrived, standing), keys=rest)
        )

    def _has_no_partition(self, batch: Batch) -> bool:
        """Whether none was asked for, or none came and that is allowed."""
        if self.target.settings.partitioning is None or batch.rows is None:
            return False
        if self.target.accumulates:
            nothing = batch.deliveries and not any(each.rows or each.replaces for each in batch.deliveries)
            return bool(nothing) and self.target.file.header.allow_empty
        empty = batch.keys is None and self.target.file.header.allow_empty
        return batch.keys == [] or (empty and not rows.any_rows(self.target.engine, batch.rows))

    def refuse(self, error: AssayError) -> Ruling:
        batch, target = self.batch, self.target
        attempt = self.context.attempt(
            "batch" if batch else target.place.layer.name, "blocked", [self.context.refusal(error)]
        )
        if batch is None or batch.origin == "quarantine":
            return Ruling([attempt])
        if not target.accumulates or not batch.deliveries:
            self.unread = True
            return Ruling([attempt])
        write = new_write(target)
        holding.hold_unread(target, write, batch, self.context)
        attempt.batch, attempt.held = batch.id, holding.batches_in(write.after)
        attempt.deliveries = [each.name for each in batch.deliveries]
        return Ruling([attempt], write)
