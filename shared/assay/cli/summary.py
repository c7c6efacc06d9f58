"""What a pass through the gates did, as it goes and at its end."""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from assay.checking.summary import summarise
from assay.checking.values import counted
from assay.cli import output
from assay.cli.output import paint, plain
from assay.dagster.location import Step
from assay.dagster.session import Downstream, Session
from assay.results import DELIVERY, Attempt, Result

_STYLES = {
    "blocked": "fail",
    "stale": "fail",
    "failed": "fail",
    "not judged": "error",
    "age unknown": "error",
    "crashed": "error",
    "partly blocked": "fail",
    "skipped": "warn",
}
_WARNINGS = ("late", "warned")


def _results(step: Step) -> list[Result]:
    return summarise((attempt.partition, attempt.results) for attempt in step.attempts)


def _exceptions(admitted: Sequence[Attempt]) -> list[str]:
    aside = sum(attempt.quarantined for attempt in admitted)
    excused = (f"{each.rule} overridden by {each.who}" for attempt in admitted for each in attempt.overrides)
    return [*([f"{aside:,} set aside"] if aside else []), *dict.fromkeys(excused)]


def _judgement(step: Step) -> tuple[str, str]:
    """Of a table that is only looked at. One whose rules could not run is neither good nor known to be bad."""
    results = _results(step)
    words = (
        ("stale", "age unknown", "late", "fresh")
        if step.gate == "freshness"
        else ("failed", "not judged", "warned", "passed")
    )
    for word, shown in zip(words, (("fail", "error"), ("error",), ("warn",)), strict=False):
        if any(result.status == shown[0] for result in results):
            return word, " ".join(f"{r.name}: {r.message}" for r in results if r.status in shown)
    return words[-1], ""


def _fate(step: Step) -> tuple[str, str]:
    """A word for what became of a table at a gate, and the particulars."""
    if step.crash:
        return "crashed", step.crash
    attempts = [attempt for attempt in step.attempts if attempt.outcome != "idle"]
    if not attempts:
        return "unchanged", "nothing new"
    if step.gate == "freshness" or step.file.in_place:
        return _judgement(step)
    blocked = [attempt for attempt in attempts if attempt.blockers]
    admitted = [attempt for attempt in attempts if not attempt.blockers]
    facts = [counted(sum(attempt.rows or 0 for attempt in admitted), "row")] if admitted else []
    if admitted and admitted[0].partition:
        facts[0] += f" in {counted(len(admitted), 'partition')}"
    facts += _exceptions(admitted)
    if not blocked:
        return admitted[0].outcome, ", ".join(facts)
    if keys := [attempt.partition for attempt in blocked if attempt.partition]:
        facts.append(f"held back: {', '.join(keys[:5])}{f' and {len(keys) - 5:,} more' if len(keys) > 5 else ''}")
    why = " ".join(f"{result.name}: {result.message}" for result in blocked[0].blockers)
    return "partly blocked" if admitted else "blocked", "; ".join([*facts, why])


def progress(event: Step | Downstream) -> None:
    gate, name = (event.gate, event.file.table) if isinstance(event, Step) else ("downstream", event.name)
    word = _fate(event)[0] if isinstance(event, Step) else event.outcome
    print(f"{gate:10}  {plain(name)}: {word}", file=sys.stderr, flush=True)


def _rules(table: str, steps: Sequence[Step]) -> list[str]:
    shown = {step.gate: [r for r in _results(step) if r.name != DELIVERY or r.status != "pass"] for step in steps}
    width = max((len(result.name) for results in shown.values() for result in results), default=0)
    lines = []
    for gate, results in shown.items():
        if results:
            lines += [f"{paint(plain(table), 'bold')} {paint(f'at {gate}', 'dim')}"]
            lines += output.verdict_lines(results, samples=False, name_width=width)
    return [*lines, ""] if lines else []


def _outcome(session: Session, steps: Sequence[Step]) -> tuple[str, str]:
    """The first trouble that a table met, or else the furthest that it got."""
    fates = [(step, *_fate(step)) for step in steps]
    for step, word, why in fates:
        if word in _STYLES:
            return word, f"at {step.gate}: {why}" if step.gate != "freshness" and not step.file.in_place else why
    step, word, why = next((fate for fate in reversed(fates) if fate[0].gate != "freshness"), fates[0])
    if step.gate == "ingestion" and not session.file("quality", step.file.table):
        why += "; not published, since no quality location here has a rule file for it"
    facts = [why]
    for load in (
        other.attempts for other in steps if other.gate == "ingestion" and other is not step and word != "unchanged"
    ):
        facts += ["nothing new was delivered"] if all(attempt.outcome == "idle" for attempt in load) else []
        facts += [f"{fact} at ingestion" for fact in _exceptions([a for a in load if not a.blockers])]
    facts += [f"but late; {why}" for other, said, why in fates if said == "late" and other is not step]
    return word, ", ".join(filter(None, dict.fromkeys(facts)))


def text(session: Session) -> str:
    by_table: dict[str, list[Step]] = defaultdict(list)
    for step in session.steps:
        by_table[step.file.table.casefold()].append(step)
    lines, rows = [""], []
    for steps in by_table.values():
        lines += _rules(steps[0].file.table, steps)
        rows.append((steps[0].file.table, *_outcome(session, steps)))
    rows += [(asset.name, asset.outcome, asset.why) for asset in session.downstream]
    if not rows:
        return "There are no tables yet. Add a rule file to a location's tables folder."
    widths = [max(len(plain(row[column])) for row in rows) for column in (0, 1)]
    for name, word, why in rows:
        indent = sum(widths) + 4
        said = ("\n" + " " * indent).join(textwrap.wrap(plain(why), max(40, output.width() - indent)))
        style = _STYLES.get(word, "warn" if word in _WARNINGS else "pass")
        lines.append(f"{plain(name):{widths[0]}}  {paint(f'{word:{widths[1]}}', style)}  {said}".rstrip())
    return "\n".join(lines)


def exit_code(session: Session) -> int:
    words = {_fate(step)[0] for step in session.steps}
    if "crashed" in words or any(asset.outcome == "failed" for asset in session.downstream):
        return 2
    return 1 if words & _STYLES.keys() else 0
