"""What the gate asks of any kind of load."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from assay.checking.scope import Scope
from assay.columns import match_name
from assay.gate.context import GateContext
from assay.inputs.batch import Target
from assay.judging.incremental import Increment
from assay.judging.verdicts import Judgement
from assay.partitions import Key, Partitioning
from assay.results import Attempt, Outcome, Subject
from assay.rules.base import Rule
from assay.storage import Write, rows
from assay.storage.books import with_sensitive_columns
from assay.storage.change import Difference
from assay.storage.records import Slice
from assay.warehouse import Relation

REPARTITIONED = "The table is being partitioned anew, so all its partitions must pass together."


@dataclass(frozen=True)
class Counts:
    """Of one slice's rows."""

    rows: int = 0  # that go on
    quarantined: int = 0
    checksum: str = ""  # of them all, where the load asks for it
    aside: str = ""  # of those that are set aside, with their reasons


@dataclass
class Findings:
    """What the gate's own check, `delivery`, has to say of one slice."""

    fatal: list[str] = field(default_factory=list)  # no override lifts these
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    failing_rows: int | None = None


@dataclass
class Decision:
    attempts: dict[Key, Attempt]
    slices: dict[Key, Slice]  # each as it will be recorded, current or blocked
    judgement: Judgement  # of the slices that were judged last

    @property
    def admitted(self) -> list[Key]:
        return [key for key, attempt in self.attempts.items() if attempt.outcome != "blocked"]

    @property
    def blocked(self) -> list[Key]:
        return [key for key, attempt in self.attempts.items() if attempt.outcome == "blocked"]


class Load(ABC):
    """Made within a snapshot. Raises RuleError where no rule can run."""

    subject: Subject = "batch"
    admitted: Outcome = "loaded"
    checksums = False
    judges_all_of_home = False  # its rows are worked out, and equal all those of `home`
    judges_table = False  # its rows are all that the table will have
    together = ""  # why no partition may go on without the others, if that is so

    rows: Relation  # that the rules judge
    keys: list[Key]  # their partitions
    rules: Sequence[Rule]

    def __init__(self, target: Target, context: GateContext) -> None:
        self.target, self.context, self.engine = target, context, target.engine
        self.file, self.index, self.stored = target.file, target.index, target.stored

    @property
    def partitioning(self) -> Partitioning | None:
        return None if self.keys == [None] else self.target.settings.partitioning

    @cached_property
    def scope(self) -> Scope:
        changed_at = self.changed_at
        scope = self.context.scope(self.rows, lambda: changed_at, partitioning=self.partitioning, keys=tuple(self.keys))
        return replace(scope, **self.scope_facts(scope))

    @property
    def changed_at(self) -> datetime | None:
        return self.index.changed_at

    def scope_facts(self, scope: Scope) -> dict[str, Any]:
        return {}

    def within(self, some: Relation, keys: Collection[Key]) -> Relation:
        """Those of some judged rows that lie in these partitions."""
        if self.partitioning is None or set(keys) == set(self.keys):
            return some
        return self.partitioning.within(self.engine, some, keys)

    def scope_of(self, keys: Collection[Key]) -> Scope:
        staying = self.staying(keys)
        return replace(
            self.scope.only(keys),
            stored=staying and replace(rows.shaped_like(self.engine, staying, self.rows.columns), carried=()),
        )

    def candidate(self, kept: Relation) -> Relation:
        """The table as it would stand, if these of the judged rows went on."""
        whole = rows.plain(replace(self.scope_of(self.keys), rows=kept).everything)
        return with_sensitive_columns(whole, self.target.settings.sensitive)

    @property
    def in_place(self) -> bool:
        """Whether its changes leave most of the table as it is."""
        return self.target.accumulates or self.target.settings.partitioning is not None

    @property
    def size(self) -> int:
        """About how many rows the table may come to have."""
        return self.index.head.rows

    def difference(self, keys: Collection[Key], kept: Relation) -> Difference | None:
        """All that the table would gain and lose, if these of the judged rows went on. None if that is not known."""
        return None

    def increment(self, keys: Collection[Key], kept: Relation) -> Increment | None:
        others, moved = replace(self.scope_of(keys), rows=kept).others, self.difference(keys, kept)
        if not (others and moved and self.stored) or set(self.stored.columns) != set(kept.columns):
            return None
        return Increment(others, kept, moved.removed)

    @property
    def lookups(self) -> list[list[str]]:
        """The columns by which the next change will look for stored rows."""
        cut = self.target.settings.partition
        wanted = [[cut.column]] if cut else []
        wanted += [list(rule.needs(self.scope).key) for rule in self.file.rules if self._looks_up(rule)]
        return self._as_spelt([self.merge_key, *wanted]) if self.in_place else []

    @property
    def merge_key(self) -> list[str]:
        return list(self.file.header.key or ())

    def _looks_up(self, rule: Rule) -> bool:
        return self.judges_table or (rule.kind == "unique" and (self.scope.adds or rule.scope == "table"))

    def _as_spelt(self, keys: Sequence[Sequence[str]]) -> list[list[str]]:
        spelt = ([match_name(name, self.rows.names) or "" for name in dict.fromkeys(key)] for key in keys)
        return [key for key in spelt if key and all(key)]

    def is_gone(self, key: Key, counts: Counts) -> bool:
        """Whether a partition has lost all its rows, though not to an empty delivery. Its rules then have no say."""
        return key is not None and not counts.rows and not counts.quarantined and self.subject == "raw"

    def entangled(self, passing: Sequence[Key]) -> dict[Key, str]:
        """Those of the passing partitions that must wait for one that does not, each with the reason."""
        return {}

    def widened(self, decision: Decision) -> "Load":
        """Itself, or a load of all that was asked for, if the decision outdates the verdicts that it recalled."""
        return self

    def with_recalled(self, attempts: list[Attempt]) -> list[Attempt]:
        """Its attempts, and the earlier ones on partitions that it had no need to judge."""
        return attempts

    @abstractmethod
    def staying(self, keys: Collection[Key]) -> Relation | None:
        """The stored rows that the judged rows of these partitions would join."""

    @abstractmethod
    def draft(self, key: Key, counts: Counts) -> Slice:
        """The slice that would be recorded."""

    @abstractmethod
    def findings(self, counts: dict[Key, Counts], judgement: Judgement) -> dict[Key, Findings]: ...

    @abstractmethod
    def write(self, decision: Decision) -> Write:
        """All that follows from a decision. It also tells each attempt whether rows changed."""

    @abstractmethod
    def home(self, attempt: Attempt) -> Relation:
        """Where an attempt's rows can be found after the commit."""
