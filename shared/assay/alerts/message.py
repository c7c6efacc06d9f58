"""The one message that tells of a table's alerts."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from assay.checking.values import counted
from assay.errors import scrub
from assay.ledger import Incident
from assay.ledger.outbox import Alert
from assay.ledger.wording import account_of, name_of, one_line, run_url, some_of
from assay.results import DOWNSTREAM

MAX_LENGTH = 3000
_MAX_LINKS = 3
_TROUBLE = ("opened", "worsened", "reminder")
_DECISIONS = ("overridden", "accepted")
_VERBS = {"warn": "Warns", "fail": "Fails", "error": "Error"}

# Apprise escapes markup for each service. Mentions and masked links are not markup to it, so they are broken up here.
_LIVE = re.compile(r"((?<![A-Za-z0-9])@(?=\S)|@(?=everyone|here|channel)|<(?=[!#@])|\](?=\())")


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    tone: str  # one of Apprise's notification types


def compose(alerts: Sequence[Alert], still_open: Sequence[Incident], limit: int = MAX_LENGTH) -> Message:
    """`alerts` are one table's, oldest first; `still_open` is what fails on it now."""
    news = _latest(alerts)
    trouble = [alert for alert in news if alert.event in _TROUBLE]
    state, tone = _state(news, trouble, still_open)
    head = [] if all(alert.gate == DOWNSTREAM for alert in news) else [_consequence(trouble, still_open)]
    if owners := sorted({alert.owner for alert in news if alert.owner}):
        head.append(f"Owner: {_text(', '.join(owners), 100)}")
    links = _links(trouble or news)
    room = min(limit, MAX_LENGTH) - len("\n".join(head + links)) - 50
    lines = _fitted([_line(group) for group in _grouped(news)], room)
    body = "\n\n".join("\n".join(part) for part in (head, lines, links) if part)
    return Message(f"Assay: {_text(alerts[0].table_name, 80)} {state}", body, tone)


def _latest(alerts: Sequence[Alert]) -> list[Alert]:
    """What a receiver that has heard none of these needs: each problem's last event, and every decision."""
    last: dict[object, Alert] = {}
    opened = {alert.incident_id: alert for alert in alerts if alert.event == "opened"}
    for alert in alerts:
        if alert.event == "recovered" and alert.incident_id in opened:
            if alert.severity == "warn":  # a warning moves on with the partitions, so tell where it began too
                last["began", alert.id] = replace(opened[alert.incident_id], event="warned")
            alert = replace(alert, event="warned" if alert.severity == "warn" else "failed and recovered")
        last[alert.incident_id or ("decision", alert.id)] = alert
    excused = {(alert.gate, alert.rule, alert.partition): alert.id for alert in alerts if alert.event in _DECISIONS}
    return [
        alert
        for alert in last.values()
        if alert.event not in _TROUBLE or alert.id > excused.get((alert.gate, alert.rule, alert.partition), 0)
    ]


def _state(news: Sequence[Alert], trouble: Sequence[Alert], still_open: Sequence[Incident]) -> tuple[str, str]:
    grave = [alert for alert in trouble if alert.severity != "warn"]
    events, kinds = {alert.event for alert in news}, {alert.kind for alert in grave}
    if any(alert.blocked for alert in trouble):
        return "is blocked", "failure"
    if "crash" in kinds:
        return "failed to build" if all(a.gate == DOWNSTREAM for a in grave) else "has a crashed run", "failure"
    if "silent" in kinds:
        return "is not being checked", "failure"
    if grave:
        stale = all(alert.gate == "freshness" and alert.severity == "fail" for alert in grave)
        return "is stale" if stale else "is failing", "failure"
    if "overridden" in events:
        return "was overridden", "warning"
    if any(alert.event.endswith("recovered") and alert.severity != "warn" for alert in news) or events == {"recovered"}:
        return ("has partly recovered", "info") if still_open else ("has recovered", "success")
    if trouble or "warned" in events:
        return "has warnings", "warning"
    return "has a new normal" if "accepted" in events else "has closed incidents", "info"


def _consequence(trouble: Sequence[Alert], still_open: Sequence[Incident]) -> str:
    if any(alert.blocked for alert in trouble):
        return "Publishing was blocked. What was published before stays as it is."
    if any(incident.blocked for incident in still_open):
        return f"Publishing is still blocked: {counted(len(still_open), 'open incident')}."
    if any(incident.kind != "rule" for incident in still_open):
        return "No rule blocked publishing, but the table's checks are not running to their end."
    return "Publishing is not blocked." + (f" {counted(len(still_open), 'incident')} open." if still_open else "")


def _grouped(news: Sequence[Alert]) -> list[list[Alert]]:
    """One group for the same news on any number of partitions, the gravest first."""
    groups = defaultdict(list)
    for alert in sorted(news, key=_urgency):
        groups[alert.event, alert.severity, alert.kind, alert.gate, alert.subject, alert.rule, alert.note].append(alert)
    return list(groups.values())


def _urgency(alert: Alert) -> tuple[bool, bool, bool, int]:
    return alert.severity == "warn", alert.event not in _TROUBLE, not alert.blocked, alert.id


def _line(group: Sequence[Alert]) -> str:
    alert = max(group, key=lambda each: each.id)
    verb = _VERBS.get(alert.severity, alert.severity)
    labels = {"opened": verb, "worsened": f"Worse, {verb.lower()}", "reminder": f"After its snooze, {verb.lower()}"}
    place = [f"{alert.gate}, {alert.subject}" if alert.subject else alert.gate]
    if partitions := {each.partition for each in group if each.partition}:
        place.append(some_of(list(partitions)))
    if alert.incident_id and len(partitions) <= 1:
        place.append(f"incident {alert.incident_id}")
    label = labels.get(alert.event, alert.event.capitalize())
    parts = [f"{label}: {_text(name_of(alert), 100)} ({_text(', '.join(place), 150)})."]
    if alert.note:
        parts.append(f"{'By ' if alert.event in _DECISIONS else 'Note: '}{_text(alert.note, 200).rstrip('.')}.")
    if account := _text(account_of(alert), 300):
        lead = (
            "Was: "
            if alert.event.endswith(("recovered", "closed"))
            else f"On {alert.partition}: "
            if len(partitions) > 1
            else ""
        )
        parts.append(lead + account)
    return " ".join(parts)


def _fitted(lines: Sequence[str], room: int) -> list[str]:
    kept = [one_line(lines[0], max(room, 80))] if len(lines[0]) > room else [lines[0]]
    for line in lines[1:]:
        if sum(len(each) + 1 for each in kept) + len(line) > room:
            return [*kept, f"And {len(lines) - len(kept):,} more: see assay incidents."]
        kept.append(line)
    return kept


def _links(alerts: Sequence[Alert]) -> list[str]:
    runs = list(dict.fromkeys(alert.run_id for alert in reversed(alerts) if alert.run_id))
    return [f"Run: {run_url(run)}" for run in runs[:_MAX_LINKS]] or [f"Runs: {run_url(None)}"]


def _text(words: str, limit: int) -> str:
    return _LIVE.sub("\\1\u200b", one_line(scrub(words[: limit * 4]), limit))
