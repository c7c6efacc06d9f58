"""What every gate has at hand for one table, and the ways it reports what it decided."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, Protocol

from assay.checking.scope import Name, Scope
from assay.errors import AssayError, DataError, RuleError, scrub
from assay.gates.layout import Layer
from assay.gates.tables import find_stored
from assay.gates.traits import Traits, guarded, require_sensitive
from assay.gates.versions import Version
from assay.history import History
from assay.partitions import Key
from assay.results import DELIVERY, Attempt, Gate, Outcome, Result, Status, Subject
from assay.rules.base import Rule
from assay.sources import find_files
from assay.tablefile import TableFile
from assay.warehouse import Relation, Warehouse

Window = tuple[datetime, datetime]  # its end is left out


class Journal(Protocol):
    """The ledger, as far as the gates know it."""

    def record(self, attempts: Sequence[Attempt]) -> None: ...

    def history(self, table: str, gate: Gate) -> History: ...


@dataclass(frozen=True)
class Run:
    journal: Journal
    id: str | None = None
    peers: Mapping[Name, TableFile] = field(default_factory=dict)  # the location's tables, by folded name
    window: Window | None = None  # the partitions asked for
    selected: Collection[str] | None = None  # the rules asked for; None for all
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)


def delivery(table: str, status: Status = "pass", message: str | None = None, **facts: Any) -> Result:
    return Result(table, DELIVERY, status, message=message, kind=DELIVERY, **facts)


def unable(file: TableFile, rules: Sequence[Rule], error: AssayError | str) -> list[Result]:
    """The verdicts where there are no rows to judge."""
    return [rule.result(file.table, "error", message=str(error)) for rule in rules] or [
        delivery(file.table, "error", str(error))
    ]


def file_modified(file: TableFile) -> datetime:
    if not file.header.source or not file.header.source.path:
        raise RuleError("`modified: file` needs a `source` with a `path` in this rule file.")
    try:
        return max(found.modified for found in find_files(file.header.source, file.base))
    except AssayError as error:
        raise RuleError(str(error)) from None


class Desk:
    def __init__(
        self, warehouse: Warehouse, file: TableFile, gate: Gate, layer: Layer, traits: Traits, run: Run
    ) -> None:
        self.warehouse, self.file, self.gate, self.layer, self.traits, self.run = (
            warehouse,
            file,
            gate,
            layer,
            traits,
            run,
        )
        self.now = run.clock()
        self.stand_in: Callable[[Name], Relation | None] = lambda _: None
        self.find = cache(self._find)

    @property
    def selected(self) -> list[Rule]:
        return [rule for rule in self.file.rules if self.run.selected is None or rule.name in self.run.selected]

    def _find(self, name: Name) -> Relation:
        rows = find_stored(self.warehouse, name, self.layer) or self.stand_in(name)
        if rows is None:
            if len(name) > 1:
                raise RuleError(f"There is no table {'.'.join(name)}.")
            raise RuleError(f"There is no table {self.layer.name}.{name[0]}: it has not passed its own checks yet.")
        peer = self.run.peers.get(tuple(part.casefold() for part in name))
        return guarded(rows, peer.sensitive if peer else [])

    def scope(self, rows: Relation, changed_at: Callable[[], datetime | None], **more: Any) -> Scope:
        """Raises RuleError where no rule may run."""
        if self.traits.conflict:
            raise RuleError(self.traits.conflict)
        require_sensitive(self.file, rows)
        return Scope(
            self.warehouse,
            self.file.table,
            guarded(rows, self.traits.sensitive),
            self.traits.zone,
            self.now,
            find=self.find,
            modified=lambda what: file_modified(self.file) if what == "file" else changed_at(),
            history=self.run.journal.history(self.file.table, self.gate),
            **more,
        )

    def attempt(self, subject: Subject, outcome: Outcome, results: Sequence[Result] = (), **facts: Any) -> Attempt:
        return Attempt(
            self.file.table,
            self.gate,
            subject,
            outcome,
            self.now,
            list(results),
            rules_hash=self.file.rules_hash,
            rules_in_force=[DELIVERY, *(rule.name for rule in self.file.rules)],
            owner=self.file.header.owner,
            schedule=self.file.header.schedule,
            timezone=self.file.header.timezone or "UTC",  # the schedule's
            run_id=self.run.id,
            **facts,
        )

    def version(self, attempt: Attempt, before: Version | None, **facts: Any) -> Version:
        assert attempt.version is not None
        version = Version(
            self.file.table,
            attempt.partition,
            "blocked" if attempt.outcome == "blocked" else "current",
            attempt.version,
            at=self.now,
            changed_at=before.changed_at if before and before.id == attempt.version else self.now,
            rules_hash=self.file.rules_hash,
            complete=True,
            rows=attempt.rows or 0,
            quarantined=attempt.quarantined,
            sensitive=list(self.traits.sensitive),
            timezone=self.traits.timezone,
            partitioning=self.traits.partitioning,
            blockers=[result.name for result in attempt.results if result.blocks],
            overrides=attempt.overrides,
        )
        return replace(version, **facts)

    def refusal(self, error: AssayError) -> Result:
        """The gate's own verdict where it could not do its work."""
        secret = isinstance(error, DataError) and self.traits.sensitive
        hidden = "The warehouse refused a value. Its message is hidden, since it may quote a sensitive one."
        return delivery(self.file.table, "error", hidden if secret else scrub(error))

    def in_window(self, keys: Collection[Key]) -> list[Key]:
        calendar, window = self.traits.calendar, self.run.window
        ordered = sorted(keys, key=lambda key: key or "")
        if calendar is None or window is None:
            return ordered
        return [
            key for key in ordered if key and window[0] < calendar.end_of(key) and calendar.start_of(key) < window[1]
        ]

    def report(self, attempts: list[Attempt]) -> list[Attempt]:
        self.run.journal.record(attempts)
        return attempts
