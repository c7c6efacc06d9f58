"""`load: replace`: the batch takes the place of the table, or of the partitions that it has rows for."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from sqlglot import exp

from assay.checking.scope import Scope
from assay.gate import holding, quarantine
from assay.gate.context import GateContext
from assay.gate.loads import shrinking
from assay.gate.loads.base import REPARTITIONED, Counts, Decision, Findings
from assay.gate.loads.delivered import DeliveredLoad
from assay.gate.parents import Parents
from assay.gate.writing import add_release, new_id, new_write
from assay.inputs.batch import Batch, Target
from assay.inputs.replacing import offered_mark
from assay.judging.verdicts import Judgement
from assay.partitions import Key, by_partition
from assay.project.groups import parents_in
from assay.sources import natural_order
from assay.sql import build
from assay.storage import Write, rows
from assay.storage.change import Change, Difference
from assay.storage.quarantine import PARTITION_START
from assay.storage.records import Delivery, Mark, Slice, digest
from assay.storage.rows import DELIVERY_ID
from assay.warehouse import Relation


class Replace(DeliveredLoad):
    checksums = True

    def __init__(self, target: Target, context: GateContext, batch: Batch) -> None:
        super().__init__(target, context, batch)
        self.whole = self.repartitions or target.settings.partitioning is None
        self.together = REPARTITIONED if self.repartitions else ""
        self.whole |= self.takes_new_columns()
        self.take(self.conformed())
        self.no_partition = self.partitioning is None and target.settings.partitioning is not None
        self.rules = [] if self.no_partition else context.selected
        self.held = {each.partition: each for each in self.index.blocked if batch.origin == "held"}
        self.id = self.held[None].id if None in self.held else new_id()

    def takes_new_columns(self) -> bool:
        """Whether a partitioned table is replaced whole all the same."""
        return False

    def scope_facts(self, scope: Scope) -> dict[str, Any]:
        return super().scope_facts(scope) | {"version": self.id}

    def staying(self, keys: Collection[Key]) -> Relation | None:
        if self.whole or self.stored is None or self.partitioning is None:
            return None
        return self.partitioning.outside(self.engine, self.stored, keys)

    def difference(self, keys: Collection[Key], kept: Relation) -> Difference | None:
        if self.whole or self.stored is None or self.partitioning is None:
            return None
        return Difference(kept, self.partitioning.within(self.engine, self.stored, keys))

    @cached_property
    def brought(self) -> dict[Key, dict[int, int]]:
        """Each partition's rows by their delivery's id."""
        if self.partitioning is None or DELIVERY_ID not in self.rows.carried:
            return {}
        ids = [each.id for each in self.batch.deliveries]
        found: dict[Key, dict[int, int]] = {}
        if not ids[1:]:
            counts = by_partition(self.engine, self.partitioning, self.rows, build.count_rows())
            return {key: {ids[0]: count} for key, (count,) in counts.items()}
        start, which = self.partitioning.key_sql(self.engine, self.rows), build.column(DELIVERY_ID)
        keyed = build.select([build.named(start, "_assay_key"), which], self.rows.source)
        group = [build.column("_assay_key"), which]
        for first, number, count in self.engine.fetch(
            build.select([*group, build.count_rows()], keyed, group=group)
        ).values:
            found.setdefault(self.partitioning.key_of(first), {})[number] = count
        return found

    def draft(self, key: Key, counts: Counts) -> Slice:
        """A slice is known by its rows, so that one delivered again unchanged is left alone."""
        before, held = None if self.repartitions else self.index.current.get(key), self.held.get(key)
        checksum = self._checksum(key, counts.checksum)
        same = before is not None and before.checksum == checksum
        content = held.content if held else before.content if before and same else checksum
        unjudged = [rule.name for rule in self.file.rules if rule not in self.rules]
        facts = {"rows": counts.rows, "quarantined": counts.quarantined, "aside": counts.aside, "checksum": checksum}
        facts |= {"complete": not unjudged, "unjudged": unjudged, "columns": self.brought_columns}
        facts |= {"parents": self._parents}
        draft = self.context.slice(key, self.id, content=content, **facts, **self._origins(key, before, same=same))
        draft.id = self.id if key is None else draft.kept
        if before and before.kept == draft.kept:
            draft.read, draft.changed_at = before.read, before.changed_at if before.id == draft.id else draft.changed_at
        return draft

    @cached_property
    def _parents(self) -> dict[str, Mark | None]:
        """Those on which a partition's verdicts rest. A candidate may never come to be."""
        reads_member = parents_in(self.file, self.context.layer) & self.context.candidates.keys()
        return self._marks_of_parents() if self.partitioning and not reads_member else {}

    def _marks_of_parents(self) -> dict[str, Mark | None]:
        return Parents(self.target).marks()

    def _checksum(self, key: Key, of_rows: str) -> str:
        return digest([key, [(c.name, c.type) for c in self.arrived.columns], of_rows])

    def rolled_back_keys(self) -> list[Key]:
        """The slices for which the batch has just the rows that were rolled back, or no delivery since."""
        undone = {key: each.undone for key, each in self.index.current.items() if each.undone}
        if not undone or self.batch.origin != "source":
            return []
        ids, rolled_back = [each.id for each in self.batch.deliveries], set(self.index.head.rolled_back)

        def nothing_newer(own: Collection[int]) -> bool:
            return bool(rolled_back & set(own)) and max(own) <= max(rolled_back)

        if self.repartitions:
            return self.keys if nothing_newer(ids) else []
        row = self.engine.row_hash([*self.rows.cells(), build.cast(exp.null(), "text")])
        sums = by_partition(self.engine, self.partitioning, self.rows, exp.Sum(this=row))
        same = [
            key for key in undone if key in sums and self._checksum(key, str(list(sums[key]))) == undone[key].delivered
        ]
        return [
            key for key in self.keys if key in undone and (key in same or nothing_newer(self.brought.get(key, ids)))
        ]

    def _origins(self, key: Key, before: Slice | None, *, same: bool) -> dict[str, Any]:
        if earlier := (before if self.replays or self.batch.unchanged else self.held.get(key)):
            return {"deliveries": earlier.deliveries, "brought": earlier.brought, "delivered": earlier.delivered}
        urls, counts = {each.id: each.url for each in self.batch.deliveries}, self.brought.get(key, {})
        ids = sorted(counts or urls)
        if before and same:
            ids = sorted({*before.deliveries, *ids}) if key is None else before.deliveries
        return {"deliveries": ids, "brought": {urls[number]: count for number, count in counts.items()}}

    def excused(self, delivery: Delivery) -> set[str]:
        """A file that was loaded before may go on lacking what it lacked then."""
        earlier = [d for d in self.target.deliveries.values() if d.url == delivery.url and d.state == "loaded"]
        return set(self.arrived.names) - set(earlier[-1].columns) if earlier else set()

    def findings(self, counts: dict[Key, Counts], judgement: Judgement) -> dict[Key, Findings]:
        found, newest = super().findings(counts, judgement), self.index.newest
        for key, count in counts.items():
            if newest and self.repartitions and (newest.partitioning or newest.load != "replace" or self.target.window):
                found[key].problems.append(
                    "The partitions or their time zone changed, so this batch would replace all stored rows."
                )
            if self.no_partition and not self.outside:
                found[key].fatal.append("The delivery has no rows.")
            elif not count.rows and not self.file.header.allow_empty and not self.no_partition:
                what = "Every row was set aside" if count.quarantined else "The delivery has no rows"
                found[key].problems.append(f"{what}; `allow_empty: true` permits that.")
        delivered = not self.replays and not self.batch.unchanged
        for key in counts if delivered else ():
            found[key].problems += self._out_of_order(key)
        if self.partitioning and self.stored and not self.whole and delivered:
            shrinking.look(self, counts, found)
        return found

    def _out_of_order(self, key: Key) -> Iterator[str]:
        """Going by names that differ only in their numbers, such as export-9 and export-10."""
        before, known = self.index.current.get(key), self.target.deliveries
        own = [each for each in self.batch.deliveries if each.id in self.brought.get(key, [each.id])]
        for stored in (known[n] for n in (before.deliveries if before else ()) if n in known and known[n].url):
            alike = [each for each in own if re.sub(r"\d+", "0", each.url) == re.sub(r"\d+", "0", stored.url)]
            if (
                own
                and alike == own
                and all(d.state != "loaded" and natural_order(d.url) < natural_order(stored.url) for d in own)
            ):
                yield f"By its name {own[-1].name} is older than {stored.name}, whose rows it would replace."
                return

    def write(self, decision: Decision) -> Write:
        write = new_write(self.target)
        self.count_outside(decision)
        if self.frees_nothing(decision):
            decision.attempts.clear()
            return write
        if decision.admitted:
            self._admit(write, decision)
        if not self.replays:
            self._hold(write, decision)
            write.deliveries = [] if self.batch.unchanged else list(self._deliveries(write, decision))
        warned = any(each.results[0].status == "warn" for each in decision.attempts.values())  # it may hold next time
        whole = self.batch.offered and not decision.blocked and not self.outside and not warned
        write.after.head = replace(
            write.after.head, offered=offered_mark(self.batch.offered, write.after) if whole else ""
        )
        still_held = holding.batches_in(write.after)
        for attempt in decision.attempts.values():  # so that the incidents of an earlier `load` end
            attempt.held = still_held
        return write

    def _admit(self, write: Write, decision: Decision) -> None:
        target, kept, marked = self.target, decision.judgement.kept, decision.judgement.marked
        if self.repartitions:
            write.after.current.clear()
        for key in decision.admitted:
            before, record = write.after.current.get(key), decision.slices[key]
            decision.attempts[key].changed = self.stored is None or before is None or before.kept != record.kept
            write.after.current[key] = record
        changed = [key for key in decision.admitted if decision.attempts[key].changed]
        if changed and (self.whole or self.partitioning is None):
            write.change = Change(rows.plain(kept), whole=True)
        elif changed and self.partitioning:
            added = self.full(rows.plain(self.within(kept, changed)))
            write.change = Change(added, where=self.partitioning.holds(self.engine, added, changed))
        if changed:
            replaced = [*self.index.current, *changed] if self.repartitions else changed
            ids = [each.id for each in self.batch.deliveries]
            add_release(
                write, replaced, "replay" if self.replays else "delivery", deliveries=ids, read=self.versions_read()
            )
        if changed:
            write.sides += quarantine.shelve(target, quarantine.of_partitions(target, changed))
        if self.whole and self.batch.origin != "quarantine":
            write.after.head = replace(write.after.head, sensitive=[])
        if self.whole:
            write.sides += quarantine.set_aside(target, marked, quarantine.everything())
        elif changed:
            superseded = quarantine.of_partitions(target, changed)
            write.sides += quarantine.set_aside(target, marked and self.within(marked, changed), superseded)
        if self.partitioning and not self.replays:
            write.sides += self._unpartitioned_anew()

    def _unpartitioned_anew(self) -> Iterator[quarantine.Side]:
        """Rows outside every partition are set aside in place of earlier copies of any row of this batch."""
        if earlier := self.target.side("quarantine"):
            earlier = earlier.where(build.is_null(build.column(PARTITION_START)))
            if rows.any_rows(self.engine, earlier):
                own = [column for column in earlier.columns if column.name in self.arrived.names]
                again = rows.matching(self.engine, earlier, rows.shaped_like(self.engine, self.arrived, own))
                yield "quarantine", quarantine.these(self.target, again)
        if self.unpartitioned:
            yield quarantine.set_aside_unpartitioned(self.target, self.unpartitioned)

    def _hold(self, write: Write, decision: Decision) -> None:
        """Keeps blocked rows for inspection and for an override, in place of those blocked before."""
        cut, blocked = self.target.settings.partitioning, decision.blocked
        earlier = [
            each
            for each in self.index.blocked
            if each.partition not in (None, *self.keys)
            and not each.batch
            and self.target.settings.same_partitioning(each)
        ]
        write.after.blocked = [
            *earlier,
            *(self.as_held(decision.slices[key], self.batch.deliveries) for key in blocked),
        ]
        held = rows.plain(self.held_rows(decision)) if blocked else None
        if cut and earlier:
            outside = build.negated(cut.places(self.engine, self.arrived, self.target.now))
            covered = build.any_of(cut.holds(self.engine, self.arrived, self.keys), outside)
            write.sides.append(("held", Change(held, where=covered)))
        elif held or self.index.blocked or self.target.side("held"):
            write.sides.append(("held", Change(held, whole=True)))

    def _deliveries(self, write: Write, decision: Decision) -> Iterator[Delivery]:
        """Those whose records change: the batch's own, and the others that no slice has rows of any more."""
        known, version = self.target.deliveries, self.index.head.version + bool(write.release)
        for each in self.batch.deliveries:
            if decision.admitted and each.state != "loaded":
                each = replace(each, state="loaded", version=version)
            if each != known.get(each.id):
                yield each
        needed = {n for each in (*write.after.current.values(), *write.after.blocked) for n in each.deliveries}
        needed |= {each.id for each in self.batch.deliveries}
        for each in known.values():
            if each.id not in needed and each.state in ("loaded", "held"):
                yield replace(each, state="superseded", version=version)
