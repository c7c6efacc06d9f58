"""What the three locations share: their tables, and how one table's step runs and reports."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import dagster as dg

from assay.checking.scope import folded
from assay.checking.summary import summarise
from assay.dagster import names, verdicts
from assay.errors import AssayError, LedgerError, scrub
from assay.gates.desk import Run, delivery
from assay.gates.layout import LONGEST_NAME
from assay.ledger import Ledger
from assay.results import DELIVERY, Attempt, Gate
from assay.settings import Settings
from assay.tablefile import TableFile, read_folder
from assay.warehouse import store_for

PREFIXES: dict[Gate, str] = {"ingestion": "raw", "quality": "published", "freshness": "freshness"}
FRESHNESS_SCHEDULE = "*/15 * * * *"


@dataclass
class Step:
    """What became of one table in one run."""

    gate: Gate
    file: TableFile
    attempts: list[Attempt]
    crash: str | None = None

    @property
    def stopped(self) -> bool:
        """Whether nothing of the table got through."""
        judged = [attempt for attempt in self.attempts if attempt.outcome != "idle"]
        return bool(self.crash or (judged and all(attempt.blockers for attempt in judged)))


# `assay run` loads locations and executes jobs in its own process, and follows both through these.
on_read: ContextVar[Callable[["Location"], None]] = ContextVar("on_read", default=lambda _: None)
on_step: ContextVar[Callable[[Step], None]] = ContextVar("on_step", default=lambda _: None)


@dataclass(frozen=True)
class Location:
    gate: Gate
    settings: Settings
    files: list[TableFile]  # parents first

    @classmethod
    def read(cls, gate: Gate, folder: str | PathLike[str]) -> "Location":
        folder = Path(folder).resolve()
        defaults = {"owner": f"team:{gate}", "schedule": FRESHNESS_SCHEDULE if gate == "freshness" else None}
        files = [
            replace(
                file,
                header=file.header.model_copy(update={k: getattr(file.header, k) or v for k, v in defaults.items()}),
            )
            for file in read_folder(folder)
        ]
        location = cls(gate, Settings.find(folder if folder.exists() else folder.parent), files)
        on_read.get()(location)
        return location

    def require_store(self, file: TableFile) -> None:
        """Refuses, as definitions load, a table that could never be loaded or published."""
        if len(file.table.encode()) > LONGEST_NAME or '"' in file.table:
            raise file.problem(
                "table", f"a loaded table's name has at most {LONGEST_NAME} bytes, and no dots or quotes."
            )
        try:
            store_for(self.settings.warehouse_url)
        except AssayError as error:
            raise file.problem("table", str(error)) from None

    def key(self, file: TableFile) -> dg.AssetKey:
        return names.asset_key(PREFIXES[self.gate], file.name)

    def spec(self, file: TableFile, **more: Any) -> dg.AssetSpec:
        facts: dict[str, Any] = {
            "description": file.header.description,
            "group_name": PREFIXES[self.gate],
            "skippable": True,
        }
        return dg.AssetSpec(self.key(file), owners=[names.owner(str(file.header.owner))], **facts | more)

    @cached_property
    def _peers(self) -> dict[tuple[str, ...], TableFile]:
        return {folded(file.name): file for file in self.files}

    def selected(self, context: verdicts.Context, file: TableFile) -> list[str]:
        rules = [DELIVERY, *(rule.name for rule in file.rules)]
        return verdicts.selected_names(context.selected_asset_check_keys, self.key(file), rules)

    def step(self, context: verdicts.Context, file: TableFile, work: Callable[[Run], list[Attempt]]) -> Step:
        """Does one table's work. What goes wrong is kept to that table, so that its siblings still run."""
        step = Step(self.gate, file, [])
        try:
            with Ledger(self.settings.ledger_url) as ledger:
                step.attempts = work(
                    Run(ledger, context.run.run_id, self._peers, selected=self.selected(context, file))
                )
        except AssayError as error:
            step.crash = scrub(error)
        except Exception as error:
            step.crash = scrub(f"{type(error).__name__}: {error}")
            context.log.error(scrub(traceback.format_exc()))
        if step.crash:
            self.record_crash([file], step.crash, context.run.run_id)
        for attempt in [attempt for attempt in step.attempts if attempt.outcome == "blocked"][:20]:
            why = " ".join(f"{result.name}: {result.message}" for result in attempt.blockers)
            context.log.error(f"{file.table} {attempt.partition or ''} is blocked. {why}".replace("  ", " ", 1))
        on_step.get()(step)
        return step

    def watch(self, ledger: Ledger, file: TableFile, now: datetime) -> None:
        """Has the ledger expect a table's checks, so that they are missed even if they never run."""
        header = file.header
        ledger.watch(
            file.table,
            self.gate,
            owner=header.owner,
            schedule=header.schedule,
            timezone=header.timezone or "UTC",
            now=now,
        )

    def record_crash(self, files: Sequence[TableFile], message: str, run_id: str) -> None:
        with suppress(LedgerError), Ledger(self.settings.ledger_url) as ledger:  # the run's own failure says why
            for file in files:
                ledger.record_crash(
                    file.table, self.gate, message, run_id=run_id, owner=file.header.owner, at=datetime.now(UTC)
                )

    def check_results(self, context: verdicts.Context, step: Step) -> Iterator[dg.AssetCheckResult]:
        """A result for each selected check: without one, Dagster would take a blocking check as passed."""
        file, judged = step.file, [attempt for attempt in step.attempts if attempt.outcome != "idle"]
        if not judged and not step.crash:
            return
        results = {result.name: result for result in summarise((a.partition, a.results) for a in judged)}
        cause = step.crash or (results[DELIVERY].message if DELIVERY in results else "")
        standing = {result.name for attempt in judged for result in attempt.blockers}
        overrides = [each for attempt in judged for each in attempt.overrides if each.rule not in standing]
        facts = (
            {"subject": judged[0].subject, "version": judged[0].version if len(judged) == 1 else None} if judged else {}
        )
        for name in self.selected(context, file):
            result = results.get(name) or replace(delivery(file.table, "error", f"Did not run. {cause}"), name=name)
            yield verdicts.check_result(self.key(file), result, overrides, **facts)


def raise_crashes(steps: Sequence[Step]) -> None:
    if crashes := [f"{step.file.table}: {step.crash}" for step in steps if step.crash]:
        raise dg.Failure(" ".join(crashes))
