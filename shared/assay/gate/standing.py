"""The partitions whose last verdicts still stand, so that a gate need not judge them again."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile

from assay.checking.scope import Scope
from assay.errors import RuleError
from assay.gate.context import GateContext
from assay.gate.parents import Parents, spelt
from assay.inputs.batch import Target
from assay.judging.parents import ParentChange
from assay.partitions import Key, partitions_in
from assay.project.tablefile import TableFile
from assay.results import DELIVERY, Attempt, Subject
from assay.rules._grouping import GroupingRule
from assay.rules.anomaly import Kind as Anomaly
from assay.rules.base import Rule
from assay.rules.references import Kind as References
from assay.storage.records import Mark, Slice, assay_version
from assay.warehouse import Relation

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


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

    def recalled(self, asked: Collection[Key], standing: Collection[Key], subject: Subject) -> dict[Key, Attempt]:
        """The last attempts on some standing partitions, as far as the ledger has them and a rerun would agree."""
        file = self.target.file
        if not standing or not all(rule.judges_whole or _keeps_to_partition(rule, file) for rule in file.rules):
            return {}
        lasts = (last for last in self._latest() if last.partition in standing and last.subject == subject)
        found = {last.partition: _in_order(last, file) for last in lasts if self._can_recall(last)}
        learning = [rule for rule in file.rules if isinstance(rule, Anomaly) and not rule.judges_whole]
        return self._with_same_past(found, asked, learning) if learning else found

    def _latest(self) -> list[Attempt]:
        """None from a ledger that has missed the last run, as one does that is restored from a backup."""
        found = self.context.run.journal.latest(self.target.file.table, self.context.gate)
        newest = self.target.index.newest
        return found if newest and any(last.at >= newest.at for last in found) else []

    def _can_recall(self, last: Attempt) -> bool:
        """One that is later than its slice was never committed. The warnings of `delivery` are of one run."""
        file, record = self.target.file, self.target.index.current[last.partition]
        same = last.version == record.id and last.at <= record.at and last.rules_hash == file.rules_hash
        same = same and record.judged_by == assay_version()
        statuses, names = {each.name: each.status for each in last.results}, {rule.name for rule in file.rules}
        if not same or last.outcome not in ("loaded", "published") or statuses.keys() != {DELIVERY, *names}:
            return False
        of_whole = (statuses[rule.name] for rule in file.rules if rule.judges_whole)
        return statuses[DELIVERY] == "pass" and all(status in ("pass", "warn") for status in of_whole)

    def _with_same_past(
        self, found: Mapping[Key, Attempt], asked: Collection[Key], rules: Sequence[Rule]
    ) -> dict[Key, Attempt]:
        """An anomaly's verdict rests on the partitions before it, and on which values have been accepted."""
        current, table = self.target.index.current, self.target.file.table
        history = self.context.run.journal.history(table, self.context.gate)
        points = (point for rule in rules for point in history.points(rule.name, limit=len(current) + len(asked)))
        accepted = {point.partition for point in points if point.accepted and point.status != "pass"}
        unsure, kept, changed = (set(asked) - found.keys()) | (accepted & found.keys()), {}, _LONG_AGO
        for key in takewhile(lambda key: key not in unsure, sorted({*current, *asked}, key=str)):
            changed = max(changed, current[key].changed_at)
            if key in found and found[key].at >= changed:
                kept[key] = found[key]
        return kept


def _keeps_to_partition(rule: Rule, file: TableFile) -> bool:
    """In `expect_groups`, the table's own name means all its partitions."""
    expected = isinstance(rule, GroupingRule) and rule.expect_groups
    read = expected.tables(rule.origin.dialect) if expected else ()
    return rule.is_repeatable and not any(map(file.is_own, read))


def _in_order(last: Attempt, file: TableFile) -> Attempt:
    by_name = {result.name: result for result in last.results}
    results = [by_name[DELIVERY], *(by_name[rule.name] for rule in file.rules)]
    return replace(last, results=results, recalled=True)


def outdates(attempts: Iterable[Attempt], earlier: Iterable[Attempt]) -> bool:
    """A verdict on the whole table is every partition's, so a new one must block, or clear, them all."""
    today = {(each.name, each.status) for attempt in attempts for each in attempt.results if each.of_whole_table}
    return any(not today <= {(each.name, each.status) for each in attempt.results} for attempt in earlier)


def among_recalled(attempts: list[Attempt], earlier: Sequence[Attempt]) -> list[Attempt]:
    """All in order. A verdict on the whole table is today's. The ledger does not keep what the file says of a rule."""
    for attempt in earlier:
        for at, (old, new) in enumerate(zip(attempt.results, attempts[-1].results, strict=True)):
            old.owner, old.tags, old.runbook = new.owner, new.tags, new.runbook
            attempt.results[at] = new if new.of_whole_table else old
    return sorted([*earlier, *attempts], key=lambda each: each.partition or "")
