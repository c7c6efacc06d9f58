"""The ingestion gate: stages a batch, checks it, sets rows aside, and commits to `raw` in one transaction."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from sqlglot import exp

from assay.checking.scope import Scope
from assay.errors import RuleError, SourceError
from assay.gates import batches, cycles, delivery, quarantine, tables, versions
from assay.gates.batches import Batch, Origin
from assay.gates.deciding import Decision, Tally, all_or_none, by_partition, decide, within, working_tables
from assay.gates.desk import Desk, Run
from assay.gates.desk import delivery as delivery_result
from assay.gates.layout import RAW, existing
from assay.gates.traits import Traits
from assay.gates.versions import Records
from assay.partitions import Key
from assay.results import Attempt
from assay.rules.base import Rule
from assay.rules.row import RowRule
from assay.sql import build
from assay.tablefile import TableFile
from assay.warehouse import Relation, Store


def load(store: Store, file: TableFile, run: Run, origin: Origin = "source") -> list[Attempt]:
    """An attempt for each delivery and partition. Raises WarehouseError or LedgerError, with `raw` as it was."""
    desk = Desk(store, file, "ingestion", RAW, Traits.of(file), run)
    RAW.prepare(store)
    store.set_timezone(desk.traits.timezone)
    attempts: list[Attempt] = []
    with RAW.lock(store, file.table), working_tables(store, desk):
        try:
            if origin == "source":
                arriving = batches.deliveries(store, desk)
            else:
                kept = batches.held if origin == "held" else batches.replay
                arriving = kept(store, desk, versions.read(store, RAW, file.table))
            for batch in arriving:
                desk = Desk(store, file, "ingestion", RAW, desk.traits, run)  # waiting and reading took time
                with store.snapshot(desk.traits.timezone, write=True):
                    attempts += _Load(store, desk, batch).run()
                if attempts and attempts[-1].outcome == "blocked":
                    break
        except (SourceError, RuleError) as error:
            desk.now = run.clock()
            attempts += desk.report([desk.attempt("batch", "blocked", [desk.refusal(error)])])
        if not attempts:
            _record_traits(store, desk)
    return attempts or desk.report([desk.attempt("batch", "idle")])


def _record_traits(store: Store, desk: Desk) -> None:
    """A column that was made sensitive is so from this run on, though no new rows came."""
    current, sensitive = versions.read(store, RAW, desk.file.table).current.values(), list(desk.traits.sensitive)
    if outdated := [replace(version, sensitive=sensitive) for version in current if version.sensitive != sensitive]:
        with store.transaction():
            versions.write(store, RAW, outdated)


class _Load:
    def __init__(self, store: Store, desk: Desk, batch: Batch) -> None:
        self.store, self.desk, self.batch = store, desk, batch
        self.file, self.table = desk.file, RAW.data(desk.file.table)
        self.records: Records = versions.read(store, RAW, self.file.table)
        self.stored = existing(store, self.table)
        self.adds = self.file.header.load != "replace"
        self.replays = batch.origin == "quarantine"
        self.whole = delivery.repartitions(desk, self.records) or not (self.adds or desk.traits.calendar)
        self.strays: Relation | None = None

    def run(self) -> list[Attempt]:
        with ExitStack() as cleanup:
            scope, rules = self._scope(cleanup), self._rules()
            strays = self.store.count(self.strays) if self.strays else 0
            if strays:
                scope = replace(scope, with_strays=replace(scope.rows, source=self.batch.rows.source))
            if not scope.keys:
                return self._nothing_to_partition(strays)
            decision = decide(
                self.store, self.desk, scope, rules, self.records,
                subject="raw" if self.replays else "batch",
                admitted="loaded",
                version_of=self._version_of,
                delivered=partial(delivery.check, self.desk, scope, self.stored, self.records, strays),
                stored=None if self.whole else self.stored,
                hashed=scope.calendar is not None,
            )  # fmt: skip
            if self.replays and len(decision.admitted) == len(decision.attempts) and not self._releases(decision):
                return []
            if self.whole:
                all_or_none(decision, "The table is being partitioned anew, so all its partitions must pass together.")
            with self.store.transaction():
                self._admit(scope, decision)
                if not self.replays:
                    self._hold(scope, decision)
                if self.strays and decision.admitted and not self.replays:
                    quarantine.set_aside_strays(self.store, self.desk, self.strays if strays else None, self.batch.rows)
                quarantine.expire(self.store, self.desk, self.file.header.keep_quarantine)
                self._record(decision, complete=self.adds or len(rules) == len(self.file.rules))
                (decision.admitted or decision.attempts)[-1].quarantined += strays
                self._point_queries(decision)
                return self.desk.report(decision.attempts)

    def _releases(self, decision: Decision) -> bool:
        """A replay that frees no row is no load, and must not make the table look fresh."""
        return sum(attempt.quarantined for attempt in decision.attempts) != self.batch.waiting

    def _scope(self, cleanup: ExitStack) -> Scope:
        rows, calendar = self.batch.rows, self.desk.traits.calendar
        keys: Sequence[Key] = [None]
        if calendar:
            inside = batches.in_a_partition(self.desk, self.store, rows)
            rows, self.strays = rows.where(inside), rows.where(build.negated(inside))
            keys = self.batch.keys or list(by_partition(self.store, calendar, rows, build.count_rows()))

        def candidate(peer: TableFile) -> tuple[Relation, Traits]:
            cleanup.callback(self.store.drop, RAW.side("standin", peer.table))
            return batches.stand_in(self.store, self.desk, peer), Traits.of(peer)

        cycles.allow_stand_ins(self.desk, rows, candidate)
        scope = self.desk.scope(rows, lambda: self.records.changed_at, calendar=calendar, keys=tuple(keys))
        merge_key = tuple(scope.column(name).name for name in self.file.header.key or ())
        return replace(scope, adds=self.adds, merge_key=merge_key, version=self.batch.id)

    def _rules(self) -> list[Rule]:
        """Rows that are added cannot be taken back, so their rules run whichever were selected."""
        if not self.adds:
            return self.desk.selected
        return [r for r in map(_for_replay, self.file.rules) if r] if self.replays else list(self.file.rules)

    def _nothing_to_partition(self, strays: int) -> list[Attempt]:
        if self.batch.keys == [] or (not strays and self.file.header.allow_empty):  # none was asked for, or none came
            return self.desk.report([self.desk.attempt("batch", "idle")])
        if self.strays and strays:
            with self.store.transaction():
                held = RAW.side("held", self.file.table)
                tables.add(self.store, held, self.strays, instead_of=self._is_stray(), loose=True)
        why = f"The delivery has only {delivery.outside(self.desk, strays)}." if strays else "The delivery has no rows."
        return self.desk.report(
            [self.desk.attempt("batch", "blocked", [delivery_result(self.file.table, "fail", why)])]
        )

    def _is_stray(self) -> exp.Expr:
        return build.negated(batches.in_a_partition(self.desk, self.store, self.batch.rows))

    def _version_of(self, key: Key, tally: Tally) -> str:
        """A partition is known by its content, so that one delivered again unchanged is left alone."""
        if key is None:
            return self.batch.id
        if self.batch.origin == "held":
            return self.records.blocked[key].id
        return versions.digest([key, [(c.name, c.type) for c in self.batch.rows.columns], tally.content])

    def _admit(self, scope: Scope, decision: Decision) -> None:
        if not decision.admitted:
            return
        store, kept, marked = self.store, decision.judgement.kept, decision.judgement.marked
        before = {key: version.id for key, version in self.records.current.items()}
        for attempt in decision.admitted:
            attempt.changed = self.whole or before.get(attempt.partition) != attempt.version
        keys = [attempt.partition for attempt in decision.admitted if attempt.changed]
        superseded: exp.Expr | None = exp.true()
        if self.whole:
            tables.put(store, self.table, kept)
            versions.forget(store, RAW, self.file.table)
        elif scope.calendar:
            if keys:
                tables.add(
                    store, self.table, within(scope, kept, keys), instead_of=scope.calendar.holds(store, kept, keys)
                )
            superseded, marked = quarantine.of_partitions(self.desk, keys), marked and within(scope, marked, keys)
        else:
            target = self.stored.table if self.stored else self.table
            merged = quarantine.with_keys_of(store, target, scope, kept) if scope.merge_key else None
            tables.add(store, self.table, kept, instead_of=merged)
            if not self.replays:
                side = RAW.side("quarantine", self.file.table)
                superseded = merged and quarantine.with_keys_of(store, side, scope, scope.rows, nulls_match=True)
        quarantine.set_aside(store, self.desk, marked, superseded)
        batches.record_files(store, self.file, self.batch)

    def _hold(self, scope: Scope, decision: Decision) -> None:
        """Keeps blocked rows for inspection and for an override, in place of those blocked before."""
        store, table = self.store, RAW.side("held", self.file.table)
        blocked = [attempt.partition for attempt in decision.attempts if attempt.outcome == "blocked"]
        earlier = [
            key for key, v in self.records.blocked.items() if key not in scope.keys and self.desk.traits.cuts_like(v)
        ]
        rows = within(scope, scope.rows, blocked) if decision.admitted else self.batch.rows  # with any strays
        if scope.calendar and earlier:
            covered = build.any_of(scope.calendar.holds(store, scope.rows, scope.keys), self._is_stray())
            tables.add(store, table, rows, instead_of=covered, loose=True)
            versions.forget(store, RAW, self.file.table, "blocked", scope.keys)
            return
        store.drop(table)
        versions.forget(store, RAW, self.file.table, "blocked")
        if blocked:
            store.create(table, rows.select())

    def _record(self, decision: Decision, *, complete: bool) -> None:
        records = []
        for attempt in decision.admitted if self.replays else decision.attempts:
            before = self.records.current.get(attempt.partition)
            sound = complete and not (self.adds and before and not before.complete)
            files = self.batch.files if attempt.outcome == "blocked" else []
            facts = {"load": self.file.header.load, "columns": self.batch.rows.names, "files": files}
            records.append(self.desk.version(attempt, before, complete=sound, **facts))
        versions.write(self.store, RAW, records)

    def _point_queries(self, decision: Decision) -> None:
        """The working tables are about to go, so each query is pointed at where its rows now are."""
        held = RAW.side("held", self.file.table)
        for attempt in decision.attempts:
            quarantine.point_queries(
                self.store, self.desk, attempt, held if attempt.outcome == "blocked" else self.table
            )


def _for_replay(rule: Rule) -> Rule | None:
    """Replayed rows are no delivery: its size says nothing, and limits on what is set aside were met before."""
    if isinstance(rule, RowRule):
        return rule.model_copy(update={"fail_above": None}) if rule.quarantine else rule
    if rule.kind in ("row_count", "anomaly") and rule.scope != "table":
        return None
    return rule.model_copy(update={"scope": "table"})
