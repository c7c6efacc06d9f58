"""A replace whose files have not changed: its rows are judged where they are stored, as far as they need be."""

from dataclasses import replace

from assay.gate.context import GateContext
from assay.gate.loads.base import Decision, Load
from assay.gate.loads.replace import Replace
from assay.gate.standing import Standing, among_recalled, outdates
from assay.inputs.batch import Batch, Target
from assay.partitions import Key
from assay.project.tablefile import TableFile
from assay.results import Attempt
from assay.storage import Write
from assay.storage.records import Mark, Slice


class Unchanged(Replace):
    checksums = False

    def __init__(self, target: Target, context: GateContext, batch: Batch, *, recalls: bool) -> None:
        """Without `recalls`, it judges every partition of the batch."""
        assert batch.rows is not None
        self.standing, self._asked = Standing(target, context, batch.rows), batch
        self.recalled = self._recall(batch) if recalls else {}
        found, keys, cut = batch.rows, batch.keys, target.settings.partitioning
        if cut and keys and self.recalled:
            keys = [key for key in keys if key not in self.recalled]
            found = cut.within(target.engine, found, keys)
        if _may_be_sorted_anew(target):  # then the table cannot be written from itself
            found = target.storage.stage_query(target.place, found.select())
        super().__init__(target, context, replace(batch, rows=found, keys=keys))

    def _recall(self, batch: Batch) -> dict[Key, Attempt]:
        file, context = self.standing.target.file, self.standing.context
        if not batch.keys or len(context.selected) < len(file.rules) or _sorts_by_other_partitions(file):
            return {}
        return self.standing.recalled(batch.keys, self.standing.among(batch.keys, _is_sound), "batch")

    def _marks_of_parents(self) -> dict[str, Mark | None]:
        return self.standing.marks

    def _checksum(self, key: Key, of_rows: str) -> str:
        return self.index.current[key].checksum

    def widened(self, decision: Decision) -> Load:
        if not outdates(decision.attempts.values(), self.recalled.values()):
            return self
        return Unchanged(self.target, self.context, self._asked, recalls=False)

    def with_recalled(self, attempts: list[Attempt]) -> list[Attempt]:
        return among_recalled(attempts, list(self.recalled.values()))

    def write(self, decision: Decision) -> Write:
        """The standing slices stay those of the newest batch."""
        write = super().write(decision)
        for key in self.recalled if decision.admitted else ():
            facts = {"at": self.context.now, "parents": self.standing.marks}
            write.after.current[key] = replace(write.after.current[key], **facts)  # type: ignore[arg-type]
        return write


def _is_sound(record: Slice) -> bool:
    return record.complete and not record.blockers


def _may_be_sorted_anew(target: Target) -> bool:
    any_aside = any(each.quarantined for each in target.index.current.values())
    return any_aside or any(rule.sets_aside for rule in target.file.rules)


def _sorts_by_other_partitions(file: TableFile) -> bool:
    """Such a rule sees the rows that those have set aside only while they are judged too."""
    sorting = (rule for rule in file.rules if rule.sets_aside)
    return any(rule.judges_whole or any(map(file.is_own, rule.all_tables())) for rule in sorting)
