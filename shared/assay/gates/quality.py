"""The quality gate: checks a snapshot of `raw`, and publishes that same snapshot."""

from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from assay.checking.judging import Judgement
from assay.checking.scope import Scope, folded
from assay.errors import RuleError, WarehouseError
from assay.gates import cycles, quarantine, tables, versions
from assay.gates.deciding import Decision, Tally, all_or_none, decide, within, working_tables
from assay.gates.desk import Desk, Run, delivery
from assay.gates.layout import LAYERS, PUBLISHED, RAW, existing
from assay.gates.traits import Traits
from assay.gates.versions import Records
from assay.partitions import Key
from assay.results import Attempt, Result
from assay.tablefile import TableFile
from assay.warehouse import Relation, Store, Warehouse

_UNCHECKED = (
    "Not all ingestion rules have run on this version of raw. Load it again with its checks, "
    "or run all its checks in the ingestion location."
)
Books = Mapping[str, Mapping[str, Records]]  # by layer, then by table


def read_books(warehouse: Warehouse, file: TableFile | None = None) -> Books:
    """The version records of all tables, or of those that one file's attempts depend on."""
    names = versions.of_tables([name[-1] for name in (file.name, *file.parents)]) if file else None
    return {name: versions.read_all(warehouse, layer, names) for name, layer in LAYERS.items()}


def inputs(file: TableFile, books: Books) -> dict[Key, str]:
    """For each raw partition, a digest of all that an attempt on it depends on."""
    parents = []
    for *schema, name in map(folded, file.parents):
        if (layer := schema[-1] if schema else PUBLISHED.name) in books:
            known = books[layer][name]
            parents.append((known if known.current else books[RAW.name][name]).content() + str(bool(known.current)))
    raw = books[RAW.name][file.table.casefold()].current
    return {
        key: versions.digest([v.id, v.complete, v.timezone, v.sensitive, file.rules_hash, parents])
        for key, v in raw.items()
    }


def pending(file: TableFile, books: Books) -> dict[Key, str]:
    """Those inputs that differ from the last attempt's."""
    published = books[PUBLISHED.name][file.table.casefold()]
    attempted = {key: version.inputs for key, version in (published.current | published.blocked).items()}
    return {key: digest for key, digest in inputs(file, books).items() if attempted.get(key) != digest}


def publish(store: Store, file: TableFile, run: Run, *, only_pending: bool = False) -> list[Attempt]:
    """Every rule runs, whichever were selected. Raises WarehouseError or LedgerError, with `published` as it was."""
    PUBLISHED.prepare(store)
    with PUBLISHED.lock(store, file.table):
        traits, raw = Traits.of(file, versions.read(store, RAW, file.table)), existing(store, RAW.data(file.table))
        desk = Desk(store, file, "quality", PUBLISHED, traits, run)
        try:
            if raw is None:
                raise RuleError(f"raw.{file.table} has not been loaded, so there is nothing to publish.")
            with store.snapshot(traits.timezone, write=True, pin=raw.table), working_tables(store, desk):
                return _Publication(store, desk).run(only_pending)
        except RuleError as error:
            return _refuse(store, desk, error)


def _refuse(store: Store, desk: Desk, error: RuleError) -> list[Attempt]:
    """Blocks what is pending, so that the sensor waits for a change before it tries again."""
    books = read_books(store, desk.file)
    raw, due = books[RAW.name][desk.file.table.casefold()], pending(desk.file, books)
    result = desk.refusal(error)
    attempts = [desk.attempt("raw", "blocked", [result], partition=key, version=raw.current[key].id) for key in due]
    with store.transaction():
        versions.write(
            store, PUBLISHED, [desk.version(attempt, None, inputs=due[attempt.partition]) for attempt in attempts]
        )
        return desk.report(attempts or [desk.attempt("raw", "blocked", [result])])


class _Publication:
    def __init__(self, store: Store, desk: Desk) -> None:
        self.store, self.desk, self.file = store, desk, desk.file
        self.books = read_books(store, self.file)
        self.raw, self.records = (self.books[layer.name][self.file.table.casefold()] for layer in (RAW, PUBLISHED))
        if Traits.of(self.file, self.raw) != desk.traits:
            raise WarehouseError(f"The settings of raw.{self.file.table} changed as this run began; run it again.")
        self.inputs = inputs(self.file, self.books)
        self.table = PUBLISHED.data(self.file.table)
        self.stored = existing(store, self.table)
        newest = self.records.newest
        self.whole = desk.traits.calendar is None or (newest is not None and not desk.traits.cuts_like(newest))

    def run(self, only_pending: bool) -> list[Attempt]:
        if not self.raw.current:
            raise RuleError(f"raw.{self.file.table} has no version record, so Assay did not load it.")
        due = pending(self.file, self.books) if only_pending else self.raw.current
        keys = self.desk.in_window(due)
        if not keys:
            return self.desk.report([self.desk.attempt("raw", "idle")])
        scope = self._scope(list(self.raw.current) if self.whole else keys)
        decision = decide(
            self.store, self.desk, scope, self.file.rules, self.records,
            subject="raw",
            admitted="published",
            version_of=lambda key, _: self.raw.current[key].id,
            delivered=self._delivered,
            stored=None if self.whole else self.stored,
        )  # fmt: skip
        if self.whole:
            all_or_none(decision, "The table is being partitioned anew, so all its partitions must pass together.")
        with self.store.transaction():
            self._admit(scope, decision)
            quarantine.expire(self.store, self.desk, self.file.header.keep_quarantine)
            self._record(decision)
            for attempt in decision.attempts:
                quarantine.point_queries(self.store, self.desk, attempt, RAW.data(self.file.table))
            return self.desk.report(decision.attempts)

    def _candidate(self, file: TableFile) -> tuple[Relation, Traits]:
        records, rows = versions.read(self.store, RAW, file.table), existing(self.store, RAW.data(file.table))
        if rows is None or not all(version.complete for version in records.current.values()):
            raise RuleError(f"raw.{file.table} has not been loaded and checked.")
        return rows, Traits.of(file, records)

    def _scope(self, keys: list[Key]) -> Scope:
        rows, calendar = existing(self.store, RAW.data(self.file.table)), self.desk.traits.calendar
        assert rows is not None
        cycles.allow_stand_ins(self.desk, rows, self._candidate)
        if calendar:
            rows = rows.where(calendar.holds(self.store, rows, keys))
        scope = self.desk.scope(rows, lambda: self.raw.changed_at, calendar=calendar, keys=tuple(keys))
        return replace(scope, version=None if calendar else self.raw.current[None].id)

    def _delivered(self, _: Judgement, tallies: Mapping[Key, Tally]) -> dict[Key, Result]:
        results = {}
        for key, tally in tallies.items():
            problem = None if self.raw.current[key].complete else _UNCHECKED
            if tally.quarantined and not tally.rows and not self.file.header.allow_empty:
                problem = "Every row was set aside; `allow_empty: true` permits that."
            rows = tally.rows + tally.quarantined
            results[key] = delivery(self.file.table, "fail" if problem else "pass", problem, checked_rows=rows)
        return results

    def _changes(self, attempt: Attempt) -> bool:
        """The same raw version is left alone, unless other rows of it may now be set aside."""
        before = self.records.current.get(attempt.partition)
        if before is None or self.stored is None or before.id != attempt.version:
            return True
        if before.quarantined != attempt.quarantined:
            return True
        return bool(attempt.quarantined) and before.inputs != self.inputs[attempt.partition]

    def _admit(self, scope: Scope, decision: Decision) -> None:
        for attempt in decision.admitted:
            attempt.changed = self._changes(attempt) or (self.whole and scope.calendar is not None)
        keys = [attempt.partition for attempt in decision.admitted if attempt.changed]
        if not keys:
            return
        kept, marked = decision.judgement.kept, decision.judgement.marked
        if self.whole:
            tables.put(self.store, self.table, kept)
            versions.forget(self.store, PUBLISHED, self.file.table)
            quarantine.set_aside(self.store, self.desk, marked, exp.true())
        else:
            assert scope.calendar is not None
            replaced = scope.calendar.holds(self.store, kept, keys)
            tables.add(self.store, self.table, within(scope, kept, keys), instead_of=replaced)
            superseded = quarantine.of_partitions(self.desk, keys)
            quarantine.set_aside(self.store, self.desk, marked and within(scope, marked, keys), superseded)

    def _record(self, decision: Decision) -> None:
        versions.forget(self.store, PUBLISHED, self.file.table, "blocked", [a.partition for a in decision.admitted])
        records = [
            self.desk.version(
                attempt, self.records.current.get(attempt.partition), inputs=self.inputs[attempt.partition]
            )
            for attempt in decision.attempts
        ]
        versions.write(self.store, PUBLISHED, records)
