"""The quality gate's load: what `raw` has that `published` has not."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from assay.checking.scope import Scope
from assay.errors import RuleError
from assay.gate import quarantine
from assay.gate.context import GateContext
from assay.gate.loads.base import REPARTITIONED, Counts, Decision, Findings, Load
from assay.gate.standing import among_recalled, outdates
from assay.gate.writing import add_release, new_write
from assay.inputs.batch import Target
from assay.inputs.raw import Upstream
from assay.inputs.rolled_back import listed
from assay.judging.incremental import Increment
from assay.judging.verdicts import Judgement
from assay.partitions import Key, partitions_in
from assay.results import Attempt
from assay.rules.base import Rule
from assay.storage import Write, rows
from assay.storage.change import Change, Difference
from assay.storage.records import Mark, Slice
from assay.storage.widening import common_columns
from assay.warehouse import Relation

_UNCHECKED = (
    "Not all ingestion rules have run on this version of raw, or one has failed. Load it again with its checks, "
    "or run all its checks in the ingestion location."
)


@dataclass
class Request:
    """What a run asks of one table at quality."""

    keys: list[Key]
    inputs: dict[Key, str]
    read: dict[str, int]  # the versions of raw and of the tables that its rules read
    fatal: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    damaged: bool = False  # the published table was edited by hand, and its rows could not be put back
    own_inputs: dict[Key, str] = field(default_factory=dict)
    parents: dict[str, Mark | None] = field(default_factory=dict)
    standing: set[Key] = field(default_factory=set)  # asked for too, but their verdicts stand
    recalled: list[Attempt] = field(default_factory=list)  # those verdicts, where the run must report them


class Publication(Load):
    """Every rule runs, whichever were selected."""

    subject, admitted = "raw", "published"

    def __init__(self, target: Target, context: GateContext, upstream: Upstream, request: Request) -> None:
        super().__init__(target, context)
        self.upstream, self.raw, self.request, self.rules = upstream, upstream.index.current, request, self.file.rules
        newest, cut = self.index.newest, target.settings.partitioning
        self.anew = request.damaged or (newest is not None and not target.settings.same_partitioning(newest))
        self.together = REPARTITIONED if self.anew else ""
        self.keys = sorted(self.raw, key=str) if self.anew else request.keys
        if self.anew and upstream.rolled_back.stands_anywhere():
            way_out = f"`assay rollback {self.file.table} --to VERSION`, or a new delivery, mends it"
            raise RuleError(f"{target.place} cannot be rebuilt from raw, which holds rolled back rows; {way_out}.")
        self.carried = None if self.anew or cut else upstream.carried()
        self.rows = upstream.offered(self.keys)
        self.columns = self.rows.columns
        if self.carried:
            self.rows = self._candidate(self.carried)
        elif cut and self.stored and not self.anew:
            self.columns = common_columns(self.engine, self.stored, self.rows)
            self.rows = rows.shaped_like(self.engine, self.rows, [c for c in self.columns if c.name in self.rows.names])
        self.judges_all_of_home, self.judges_table = self.carried is not None, cut is None

    def _candidate(self, change: Change) -> Relation:
        """The published rows with the change, so that the rules judge just what readers would get."""
        candidate = change.result(self.engine, self.stored)
        assert candidate is not None
        return self.target.keep(candidate) if change.matching and not change.by_key else candidate

    @property
    def changed_at(self) -> datetime | None:
        return self.upstream.index.changed_at

    def scope_facts(self, scope: Scope) -> dict[str, Any]:
        return {} if self.partitioning else {"version": self.raw[None].id}

    def staying(self, keys: Collection[Key]) -> Relation | None:
        if self.anew or self.stored is None or self.partitioning is None:
            return None
        return self.partitioning.outside(self.engine, self.stored, keys)

    @property
    def in_place(self) -> bool:
        return self.upstream.index.head.load != "replace" or super().in_place

    def _looks_up(self, rule: Rule) -> bool:
        return rule.kind == "references" or super()._looks_up(rule)

    @property
    def merge_key(self) -> list[str]:
        return self.upstream.index.head.key

    @property
    def size(self) -> int:
        return self.upstream.index.head.rows

    def difference(self, keys: Collection[Key], kept: Relation) -> Difference | None:
        if self.anew or self.stored is None or self.partitioning is None:
            return None
        return Difference(kept, self.partitioning.within(self.engine, self.stored, keys))

    def increment(self, keys: Collection[Key], kept: Relation) -> Increment | None:
        return self._carried_increment if self.judges_table else super().increment(keys, kept)

    @cached_property
    def _carried_increment(self) -> Increment | None:
        change, stored = self.carried, self.stored
        if not (change and change.added and stored) or change.added.columns != stored.columns:
            return None
        removed = change.matching and self.target.keep(change.leaving(self.engine, stored))
        return Increment(change.staying(self.engine, stored), change.added, removed)

    def _stands(self, key: Key) -> bool:
        return not self.anew and self.upstream.rolled_back.stands(key)

    def is_gone(self, key: Key, counts: Counts) -> bool:
        raw = self.raw[key]
        return super().is_gone(key, counts) and (raw.load != "replace" or not raw.checksum or self._stands(key))

    def draft(self, key: Key, counts: Counts) -> Slice:
        raw, before, inputs = self.raw[key], self.index.current.get(key), self.request.inputs[key]
        if before and self._stands(key):
            return replace(before, at=self.context.now, inputs=inputs, rules_hash=self.file.rules_hash)
        facts = {"rows": counts.rows, "quarantined": counts.quarantined, "aside": counts.aside, "content": raw.kept}
        facts |= {name: getattr(raw, name) for name in ("delivered", "deliveries", "read", "load")}
        facts["changed_at"] = before.changed_at if before and before.id == raw.id else self.context.now
        return self.context.slice(key, raw.id, **facts, **self._judged_on(key))

    def _judged_on(self, key: Key) -> dict[str, Any]:
        request = self.request
        return {
            "inputs": request.inputs[key],
            "own_inputs": request.own_inputs.get(key, ""),
            "parents": request.parents,
        }

    def widened(self, decision: Decision) -> Load:
        if not outdates(decision.attempts.values(), self.request.recalled):
            return self
        keys = sorted({*self.keys, *self.request.standing}, key=str)
        request = replace(self.request, keys=keys, standing=set(), recalled=[])
        return Publication(self.target, self.context, self.upstream, request)

    def with_recalled(self, attempts: list[Attempt]) -> list[Attempt]:
        return among_recalled(attempts, [each for each in self.request.recalled if each.partition not in self.keys])

    def findings(self, counts: dict[Key, Counts], judgement: Judgement) -> dict[Key, Findings]:
        found = {key: Findings(list(self.request.fatal)) for key in counts}
        found[list(found)[-1]].warnings += self.request.warnings
        for key, count in counts.items():
            (self._of_restored if self._stands(key) else self._of_raw)(key, count, found[key])
        return found

    def _of_restored(self, key: Key, counts: Counts, found: Findings) -> None:
        found.warnings.append("It was rolled back, and stands at its restored version until something new comes.")
        if counts.quarantined:
            found.fatal.append("The rules would now set some of its restored rows aside.")

    def _of_raw(self, key: Key, counts: Counts, found: Findings) -> None:
        table = self.file.table
        if not self.upstream.is_intact:
            found.fatal.append(f"raw.{table} was changed by hand. Run its ingestion, which takes note of that.")
        elif self.upstream.was_edited(key):
            found.problems.append(f"raw.{table} was changed by hand; `assay override` publishes it as it stands.")
        if not self.raw[key].complete:
            found.problems.append(_UNCHECKED)
        if undone := self.upstream.rolled_back.held_in(key):
            found.problems.append(
                f"It was rolled back, and raw still holds {listed(undone)}. "
                f"Take out what is bad with `assay withdraw {table}`. If some of it should come back, "
                f"`assay override {table} --rule delivery` then publishes all that raw holds."
            )
        if counts.quarantined and not counts.rows and not self.file.header.allow_empty:
            found.problems.append("Every row was set aside; `allow_empty: true` permits that.")

    def entangled(self, passing: Sequence[Key]) -> dict[Key, str]:
        """A merge moves keys between partitions. With only one of the two published, a key is doubled or lost."""
        key, cut, stored, raw = self.upstream.index.head.key, self.partitioning, self.stored, self.upstream.rows
        if not key or cut is None or stored is None or raw is None or self.anew:
            return {}
        current, passing = self.index.current, [each for each in passing if not self._stands(each)]
        behind = [
            k for k, s in self.raw.items() if k not in passing and (k not in current or current[k].content != s.kept)
        ]
        stored = rows.shaped_like(self.engine, stored, raw.columns)
        found: dict[Key, str] = {}
        for own, other in ((raw, stored), (stored, raw)) if behind and passing else ():
            keys = rows.only(
                cut.within(self.engine, other, behind), [n for n in raw.names if n.casefold() in map(str.casefold, key)]
            )
            moved = rows.matching(self.engine, cut.within(self.engine, own, passing), keys, by_key=True)
            why = "A key has moved between this partition and one that is not published, so it waits for that one."
            found |= dict.fromkeys(partitions_in(self.engine, cut, moved), why)
        return found

    def home(self, attempt: Attempt) -> Relation:
        return Relation(self.upstream.place.data, self.rows.columns)

    def write(self, decision: Decision) -> Write:
        write = new_write(self.target)
        write.from_edited = self.request.damaged
        others = [each for each in self.index.blocked if each.partition not in self.keys and each.partition in self.raw]
        write.after.blocked = [*others, *(decision.slices[key] for key in decision.blocked)]
        if self.anew and decision.admitted:
            write.after.current.clear()
        changed = [
            key for key in decision.admitted if self._changes(write.after.current.get(key), decision.slices[key])
        ]
        for key in self.request.standing - set(self.keys):
            write.after.current[key] = replace(write.after.current[key], **self._judged_on(key))
        write.after.current |= {key: decision.slices[key] for key in decision.admitted}
        for key, attempt in decision.attempts.items():
            attempt.version, attempt.changed = self.raw[key].id, key in changed
        if changed:
            self._forgive(write, changed)
            self._publish(write, decision.judgement, changed)
        return write

    def _forgive(self, write: Write, keys: Sequence[Key]) -> None:
        """Deliveries that are published again, by an override or with a new replacement, are rolled back no more."""
        ids = {each.id for key in keys for each in self.upstream.rolled_back.deliveries_in(key)}
        ids |= {number for key in keys for number in self.raw[key].deliveries if self.raw[key].load == "replace"}
        waiting = (key for key in self.raw if key not in keys and self.index.head.rolled_back)
        ids -= {each.id for key in waiting for each in self.upstream.rolled_back.deliveries_in(key)}
        write.after.head = replace(write.after.head, rolled_back=sorted(set(self.index.head.rolled_back) - ids))

    def _changes(self, before: Slice | None, record: Slice) -> bool:
        if record.undone:
            return False
        return before is None or self.stored is None or before.kept != record.kept

    def _publish(self, write: Write, judgement: Judgement, keys: list[Key]) -> None:
        marked, superseded = judgement.marked, quarantine.everything()
        if self.partitioning and not self.anew:
            added = rows.shaped_like(self.engine, self.within(judgement.kept, keys), self.columns)
            write.change = Change(added, where=self.partitioning.holds(self.engine, added, keys))
            marked, superseded = marked and self.within(marked, keys), quarantine.of_partitions(self.target, keys)
        else:
            write.change = (self.carried and self._without(self.carried, marked)) or Change(judgement.kept, whole=True)
        write.sides += quarantine.set_aside(self.target, marked, superseded)
        replaced = [*self.index.current, *keys] if self.anew else keys
        add_release(write, replaced, "repair" if self.request.damaged else "publication", read=self.request.read)

    def _without(self, change: Change, marked: Relation | None) -> Change | None:
        """The change less the rows that are set aside. None if some of those were published before."""
        if marked is None or change.added is None:
            return change
        aside = quarantine.failing(marked)
        if rows.any_rows(self.engine, rows.minus(self.engine, aside, change.added)):
            return None
        return replace(change, added=self.target.keep(rows.minus(self.engine, change.added, aside)))
