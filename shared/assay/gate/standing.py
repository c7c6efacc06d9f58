"""The partitions whose last verdicts still stand, so that a gate need not judge them again."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from assay.checking.scope import Scope
from assay.errors import RuleError
from assay.gate.context import GateContext
from assay.gate.parents import Parents, spelt
from assay.inputs.batch import Target
from assay.judging.parents import ParentChange
from assay.partitions import Key, partitions_in
from assay.results import DELIVERY, Attempt, Subject
from assay.rules.base import Rule
from assay.rules.references import Kind as References
from assay.storage.records import Mark, Slice
from assay.warehouse import Relation


@dataclass
class Standing:
    """Of a partitioned table."""

    target: Target
    context: GateContext
    offered: Relation | None  # all its rows, with those that were set aside

    @cached_property
    def _parents(self) -> Parents:
        return Parents(self.target)

    @cached_property
    def marks(self) -> dict[str, Mark | None]:
        return self._parents.marks()

    def among(self, keys: Collection[Key], has_same_inputs: Callable[[Slice], bool]) -> set[Key]:
        """Never the last, with which the rules on the whole table run. The test is of all but the parents."""
        blocked, by_marks = {each.partition for each in self.target.index.blocked}, defaultdict(set)
        for key in sorted(keys, key=str)[:-1]:
            record = self.target.index.current.get(key)
            if record and key not in blocked and has_same_inputs(record) and self._is_as_judged(record):
                by_marks[tuple(record.parents.items())].add(key)
        return {key for marks, own in by_marks.items() for key in self._unaffected(own, dict(marks))}

    def _is_as_judged(self, record: Slice) -> bool:
        """One that was still under way may since have ended."""
        cut, key = self.target.settings.partitioning, str(record.partition)
        assert cut is not None
        same = self.target.settings.same_partitioning(record)
        return same and not record.undone and not record.overrides and record.at >= cut.end_of(key)

    def _unaffected(self, keys: set[Key], then: Mapping[str, Mark | None]) -> set[Key]:
        moved = {name for name, mark in self.marks.items() if mark is None or then.get(name) != mark}
        try:
            for rule in self.target.file.rules:
                if not rule.judges_whole and moved & set(map(spelt, rule.all_tables())):
                    keys = keys - self._affected(rule, then)
        except RuleError:
            return set()
        return keys

    @cached_property
    def _scope(self) -> Scope:
        """Rows that were set aside may now go on."""
        any_aside = any(each.quarantined for each in self.target.index.current.values())
        rows = self.offered if any_aside else self.target.stored
        if rows is None:
            raise RuleError("The table has gone.")
        return self.context.scope(rows, lambda: None)

    def _affected(self, rule: Rule, then: Mapping[str, Mark | None]) -> set[Key]:
        """The partitions with rows whose parent has come or gone. Raises RuleError where any may be affected."""
        if isinstance(rule, References) and not rule.needs(self._scope).scan:
            place = self._parents.place(rule.to.name)
            if moved := place and self._parents.changes(place, then.get(spelt(rule.to.name))):
                found = ParentChange(rule, self._scope, moved, self.target.keep).children(self._scope.rows)
                cut, engine = self.target.settings.partitioning, self.target.engine
                return set(partitions_in(engine, cut, found)) if found else set()
        raise RuleError(f"{rule.name} reads a table that has changed.")

    def recalled(self, keys: Collection[Key], subject: Subject) -> dict[Key, Attempt]:
        """The last attempts on some standing partitions, as far as the ledger has them and no rule reads the clock."""
        file, current = self.target.file, self.target.index.current
        if not keys or not all(rule.judges_whole or rule.is_repeatable for rule in file.rules):
            return {}
        rules, found = {rule.name: rule for rule in file.rules}, {}
        for last in self.context.run.journal.latest(file.table, self.context.gate):
            same = last.partition in keys and last.version == current[last.partition].id
            same = same and last.rules_hash == file.rules_hash and last.subject == subject
            by_name = {result.name: result for result in last.results}
            whole = last.outcome in ("loaded", "published") and by_name.keys() == {DELIVERY, *rules}
            if same and whole and by_name[DELIVERY].status == "pass":  # its warnings are of that one run
                results = [by_name[name] for name in (DELIVERY, *rules)]
                found[last.partition] = replace(last, results=results, recalled=True)
        return found


def among_recalled(attempts: list[Attempt], earlier: Sequence[Attempt]) -> list[Attempt]:
    """All in order. A verdict on the whole table is today's. The ledger does not keep what the file says of a rule."""
    for attempt in earlier:
        for at, (old, new) in enumerate(zip(attempt.results, attempts[-1].results, strict=True)):
            old.owner, old.tags, old.runbook = new.owner, new.tags, new.runbook
            attempt.results[at] = new if new.of_whole_table else old
    return sorted([*earlier, *attempts], key=lambda each: each.partition or "")
