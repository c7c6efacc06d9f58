"""What a gate has at hand for one table, and the ways it reports what it decided."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Protocol

from assay.checking.scope import Name, Scope, folded
from assay.errors import AssayError, DataError, RuleError, scrub
from assay.history import History
from assay.partitions import Key, Window
from assay.project.settings import TableSettings, require_sensitive
from assay.project.tablefile import TableFile
from assay.results import DELIVERY, Attempt, Gate, Outcome, Result, Status, Subject
from assay.rules.base import Rule
from assay.sources import find_files
from assay.storage.books import find_stored, with_sensitive_columns
from assay.storage.change import Difference
from assay.storage.layout import Layer
from assay.storage.records import Slice, VersionIndex, assay_version
from assay.warehouse import Relation, Warehouse


class Journal(Protocol):
    """The ledger, as far as the gate knows it."""

    def record(self, attempts: Sequence[Attempt]) -> None: ...

    def history(self, table: str, gate: Gate) -> History: ...

    def latest(self, table: str, gate: Gate) -> list[Attempt]: ...

    def hide(self, table: str, columns: Iterable[str], gate: Gate) -> list[str]: ...


@dataclass(frozen=True)
class Run:
    """What one run asks of one table."""

    journal: Journal
    id: str | None = None
    peers: Mapping[Name, TableFile] = field(default_factory=dict)  # the location's tables, by folded name
    window: Window | None = None  # the partitions asked for
    selected: Collection[str] | None = None  # the rules asked for; None for all
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    explain: Callable[[str], None] | None = None  # is told of each query, and of each rule that scans
    location: str = ""  # that claims the tables which it writes
    owner: str | None = None  # of a table for which no file names one

    def settings(self, file: TableFile, gate: Gate, recorded: VersionIndex | None = None) -> TableSettings:
        """A column that is sensitive at any gate is so at all, and in what the ledger already holds."""
        settings, marked = TableSettings.of(file, recorded), self.journal.hide(file.table, file.sensitive, gate)
        others = sorted(set(marked) - {name.strip().casefold() for name in settings.sensitive})
        return replace(settings, sensitive=(*settings.sensitive, *others))


def delivery_result(table: str, status: Status = "pass", message: str | None = None, **facts: Any) -> Result:
    return Result(table, DELIVERY, status, message=message, kind=DELIVERY, **facts)


def error_results(file: TableFile, rules: Sequence[Rule], error: AssayError | str) -> list[Result]:
    """The verdicts where there are no rows to judge."""
    return [rule.result(file.table, "error", message=str(error)) for rule in rules] or [
        delivery_result(file.table, "error", str(error))
    ]


def file_modified(file: TableFile) -> datetime:
    if not file.header.source or not file.header.source.path:
        raise RuleError("`modified: file` needs a `source` with a `path` in this rule file.")
    try:
        return max(found.modified for found in find_files(file.header.source, file.base))
    except AssayError as error:
        raise RuleError(str(error)) from None


@dataclass
class GateContext:
    warehouse: Warehouse
    file: TableFile
    gate: Gate
    layer: Layer  # in which a bare name is looked for
    settings: TableSettings
    run: Run
    candidates: Mapping[str, Relation] = field(default_factory=dict)  # of its group, by name in lower case
    differences: Mapping[str, Difference | None] = field(default_factory=dict)  # of those from the stored tables
    _found: dict[Name, Relation] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.now = self.run.clock()

    @property
    def selected(self) -> list[Rule]:
        return [rule for rule in self.file.rules if self.run.selected is None or rule.name in self.run.selected]

    def find(self, name: Name) -> Relation:
        *schema, table = folded(name)
        if schema in ([], [self.layer.name]) and table in self.candidates:
            return self.candidates[table]
        if name not in self._found:
            self._found[name] = self._stored(name)
        return self._found[name]

    def _stored(self, name: Name) -> Relation:
        rows = find_stored(self.warehouse, name, self.layer)
        if rows is None:
            if len(name) > 1:
                raise RuleError(f"There is no table {'.'.join(name)}.")
            raise RuleError(f"There is no table {self.layer.name}.{name[0]}: it has not passed its own checks yet.")
        peer = self.run.peers.get(folded(name))
        return with_sensitive_columns(rows, peer.sensitive if peer else [])

    def scope(self, rows: Relation, changed_at: Callable[[], datetime | None], **more: Any) -> Scope:
        """Raises RuleError where no rule may run."""
        if self.settings.conflict:
            raise RuleError(self.settings.conflict)
        require_sensitive(self.file, rows)
        return Scope(
            self.warehouse,
            self.file.table,
            with_sensitive_columns(rows, self.settings.sensitive),
            self.settings.zone,
            self.now,
            find=self.find,
            modified=lambda what: file_modified(self.file) if what == "file" else changed_at(),
            history=self.run.journal.history(self.file.table, self.gate),
            explain=self.run.explain,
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
            owner=self.settings.owner or self.run.owner,
            runbook=self.file.header.runbook,
            tags=tuple(self.file.header.tags),
            schedule=self.file.header.schedule,
            timezone=self.file.header.timezone or "UTC",  # the schedule's
            run_id=self.run.id,
            **facts,
        )

    def slice(self, key: Key, id: str, **facts: Any) -> Slice:
        """A current slice that is complete, and has no rows unless `facts` say so."""
        known: dict[str, Any] = {
            "at": self.now,
            "changed_at": self.now,
            "rules_hash": self.file.rules_hash,
            "judged_by": assay_version(),
            "complete": True,
            "rows": 0,
            "quarantined": 0,
            "sensitive": list(self.settings.sensitive),
            "timezone": self.settings.timezone,
            "partitioning": self.settings.as_recorded,
        }
        return Slice(self.file.table, key, "current", id, **known | facts)

    def refusal(self, error: AssayError) -> Result:
        """The gate's own verdict where it could not do its work."""
        secret = isinstance(error, DataError) and self.settings.sensitive
        hidden = "The warehouse refused a value. Its message is hidden, since it may quote a sensitive one."
        return delivery_result(self.file.table, "error", hidden if secret else scrub(error))

    def report(self, attempts: list[Attempt]) -> list[Attempt]:
        self.run.journal.record([each for each in attempts if not each.recalled])
        return attempts
