"""What a pass through the gates did, as it goes and at its end."""

import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from assay.checking.summary import summarise
from assay.checking.values import counted
from assay.cli import output
from assay.cli.output import paint, plain
from assay.dagster.location import Step
from assay.dagster.session import Downstream, Session
from assay.project.across import ignored_source
from assay.project.bad_files import BadFile
from assay.results import DELIVERY, Attempt, Result, Status

TROUBLES = {
    "blocked": "fail",
    "stale": "fail",
    "failed": "fail",
    "not judged": "error",
    "age unknown": "error",
    "crashed": "error",
    "bad file": "error",
    "partly blocked": "fail",
    "skipped": "warn",
}
_WARNINGS = ("late", "warned", "rolled back", "waiting", "not run", "would block")


def results_of(step: Step) -> list[Result]:
    return summarise((attempt.partition, attempt.results) for attempt in step.attempts)


def _exceptions(admitted: Sequence[Attempt]) -> list[str]:
    aside = sum(attempt.quarantined for attempt in admitted)
    excused = (f"{each.rule} overridden by {each.who}" for attempt in admitted for each in attempt.overrides)
    return [*([f"{aside:,} set aside"] if aside else []), *dict.fromkeys(excused)]


def _judgement(step: Step) -> tuple[str, str]:
    """Of a table that is only looked at. One whose rules could not run is neither good nor known to be bad."""
    results = results_of(step)
    words = (
        ("stale", "age unknown", "late", "fresh")
        if step.gate == "freshness"
        else ("failed", "not judged", "warned", "passed")
    )
    for word, shown in zip(words, (("fail", "error"), ("error",), ("warn",)), strict=False):
        if any(result.status == shown[0] for result in results):
            return word, " ".join(f"{r.name}: {r.message}" for r in results if r.status in shown)
    return words[-1], ""


def fate(step: Step) -> tuple[str, str]:
    """A word for what became of a table at a gate, and the particulars."""
    if step.crash:
        return "bad file" if isinstance(step.file, BadFile) else "crashed", " ".join(step.crash.splitlines())
    attempts = [attempt for attempt in step.attempts if attempt.outcome != "idle"]
    if not attempts:
        notes = " ".join(attempt.note for attempt in step.attempts if attempt.note)
        return "waiting" if step.waits or (notes and step.gate == "quality") else "unchanged", notes or "nothing new"
    if why := attempts[-1].intervention:
        return why.kind, why.what
    if step.gate == "freshness" or step.file.in_place:
        return _judgement(step)
    blocked = [attempt for attempt in attempts if attempt.blockers]
    admitted = [attempt for attempt in attempts if not attempt.blockers]
    facts = [counted(sum(attempt.rows or 0 for attempt in admitted), "row")] if admitted else []
    if partitions := {attempt.partition for attempt in admitted if attempt.partition}:
        facts[0] += f" in {counted(len(partitions), 'partition')}"
    facts += _exceptions(admitted)
    if not blocked:
        return admitted[0].outcome, ", ".join(facts)
    if keys := list(dict.fromkeys(attempt.partition for attempt in blocked if attempt.partition)):
        facts.append(f"held back: {', '.join(keys[:5])}{f' and {len(keys) - 5:,} more' if len(keys) > 5 else ''}")
    if held := [name for attempt in blocked for name in attempt.deliveries]:
        facts.append(f"held: {', '.join(list(dict.fromkeys(held))[:5])}")
    cause = " ".join(f"{result.name}: {result.message}" for result in blocked[0].blockers)
    return "partly blocked" if admitted else "blocked", "; ".join([*facts, cause])


def progress(event: Step | Downstream) -> None:
    if isinstance(event, Step):
        gate, name, (word, why) = str(event.gate), event.file.table, fate(event)
    else:
        gate, name, word, why = "location" if event.is_location else "downstream", event.name, event.outcome, event.why
    cause = f". {plain(why)}" if word == "bad file" or gate == "location" else ""
    print(f"{gate:10}  {plain(name)}: {word}{cause}", file=sys.stderr, flush=True)


def _rules(steps: Sequence[Step], statuses: Collection[str]) -> list[str]:
    """The verdicts with these statuses. Those that stopped something show a few of their rows."""
    shown = [(step, [result for result in results_of(step) if result.status in statuses]) for step in steps]
    width = max((len(result.name) for _, results in shown for result in results), default=0)
    lines = []
    for step, results in ((step, results) for step, results in shown if results):
        lines += [f"{paint(plain(step.file.table), 'bold')} {paint(f'at {step.gate}', 'dim')}"]
        lines += [*output.verdict_lines(results, samples="warn" not in statuses, name_width=width), ""]
    return lines


def _remarks(steps: Sequence[Step]) -> list[str]:
    """What ingestion did with a delivery that is no cause for a warning."""
    attempts = [attempt for step in steps if step.gate == "ingestion" for attempt in step.attempts]
    said = (
        a.note or next((r.message for r in a.results if r.name == DELIVERY and r.status == "pass"), "")
        for a in attempts
    )
    return [text for text in dict.fromkeys(said) if text]


def _ignored_sources(steps: Sequence[Step]) -> list[str]:
    warnings = (ignored_source(step.file) for step in steps if step.gate == "quality" and not step.crash)
    return [f"Warning: {plain(warning)}" for warning in dict.fromkeys(warnings) if warning]


def _tally(steps: Sequence[Step]) -> list[str]:
    counts = Counter(result.status for step in steps for result in results_of(step) if result.name != DELIVERY)
    words: dict[Status, str] = {"warn": "warned", "fail": "failed", "error": "could not run"}
    others = (f", {counts[status]:,} {word}" for status, word in words.items() if counts[status])
    return ["", f"{counted(counts['pass'], 'rule')} passed{''.join(others)}."] if counts else []


def _outcome(session: Session, steps: Sequence[Step]) -> tuple[str, str]:
    """The first trouble that a table met, or else the furthest that it got."""
    fates = [(step, *fate(step)) for step in steps]
    for step, word, why in fates:
        if word in TROUBLES:
            return word, f"at {step.gate}: {why}" if step.gate != "freshness" and not step.file.in_place else why
    step, word, why = next((each for each in reversed(fates) if each[0].gate != "freshness"), fates[0])
    published = {file.table.casefold() for file in session.files("quality")} if step.gate == "ingestion" else ()
    if step.gate == "ingestion" and step.file.table.casefold() not in published:
        why += "; not published, since no quality location here has a rule file for it"
    facts = [why]
    for load in (
        other.attempts for other in steps if other.gate == "ingestion" and other is not step and word != "unchanged"
    ):
        facts += ["nothing new was delivered"] if all(attempt.outcome == "idle" for attempt in load) else []
        facts += [f"{fact} at ingestion" for fact in _exceptions([a for a in load if not a.blockers])]
    facts += [f"but late; {why}" for other, said, why in fates if said == "late" and other is not step]
    return word, ", ".join(filter(None, dict.fromkeys(facts)))


def outcomes(session: Session) -> list[tuple[str, str, str, list[str]]]:
    """For each table and other asset: its name, a word, the particulars and any remarks. Troubles come first."""
    by_table: dict[str, list[Step]] = defaultdict(list)
    for step in session.steps:
        by_table[step.file.table.casefold()].append(step)
    rows = []
    for steps in by_table.values():
        word, why = _outcome(session, steps)
        crashes = dict.fromkeys(fate(step)[1] for step in steps if step.crash)  # an earlier trouble must not hide one
        rows.append((steps[0].file.table, word, why, [*_remarks(steps), *(c for c in crashes if c not in why)]))
    rows += [("location " * each.is_location + each.name, each.outcome, each.why, []) for each in session.downstream]
    return sorted(rows, key=lambda row: row[1] not in TROUBLES)


def text(session: Session) -> str:
    lines = ["", *_rules(session.steps, ("fail", "error")), *_rules(session.steps, ("warn",))]
    if not (rows := outcomes(session)):
        return "There are no tables yet. Add a rule file to a location's tables folder."
    widths = [max(len(plain(row[column])) for row in rows) for column in (0, 1)]
    for name, word, why, remarks in rows:
        indent = sum(widths) + 4
        said = ("\n" + " " * indent).join(
            line
            for part in (why, *(r for r in remarks if r not in why))
            for line in textwrap.wrap(plain(part), max(40, output.width() - indent))
        )
        style = TROUBLES.get(word, "warn" if word in _WARNINGS else "pass")
        lines.append(f"{plain(name):{widths[0]}}  {paint(f'{word:{widths[1]}}', style)}  {said}".rstrip())
    return "\n".join([*lines, *_ignored_sources(session.steps), *_tally(session.steps)])


def exit_code(session: Session, *, other_batches: bool = True) -> int:
    def counts(attempt: Attempt) -> bool:
        return other_batches or not attempt.deliveries or bool(attempt.overrides)

    words = {fate(replace(step, attempts=list(filter(counts, step.attempts))))[0] for step in session.steps}
    if words & {"crashed", "bad file"} or any(asset.outcome == "failed" for asset in session.downstream):
        return 2
    return 1 if words & TROUBLES.keys() else 0
