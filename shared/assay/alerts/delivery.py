"""Sending the outbox: one message for each table and receiver, noted in the ledger as soon as it is taken."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from assay.alerts.message import compose
from assay.alerts.routes import CATCH_ALL, Route
from assay.checking.values import counted
from assay.errors import scrub
from assay.ledger import Incident, Ledger
from assay.ledger.outbox import Alert, Outbox
from assay.ledger.wording import one_line

# Dagster gives a sensor's tick 60 seconds.
TICK_SECONDS = 25
SEND_SECONDS = 20


@dataclass
class _Receiver:
    name: str
    url_env: str
    service: Any = None
    problem: str | None = None  # why it is sent nothing more in this tick


def deliver(ledger: Ledger, routes: Sequence[Route], now: datetime) -> str:
    """Sends what is waiting, and says how it went."""
    outbox = Outbox(ledger.database)
    outbox.remind(now)
    if not outbox.waiting(limit=1):
        return "No alerts are waiting."
    if not routes:
        return f"Alerts are waiting for a route: set {CATCH_ALL} or write alerts.yaml."
    if not outbox.lease(now):
        return "Another tick is sending the alerts."
    try:
        return _Round(ledger, outbox, routes, now).run()
    finally:
        outbox.release()


class _Round:
    def __init__(self, ledger: Ledger, outbox: Outbox, routes: Sequence[Route], now: datetime) -> None:
        self.ledger, self.outbox, self.now, self.started = ledger, outbox, now, time.monotonic()
        variables = dict.fromkeys(route.url_env for route in routes)
        self.receivers = {receiver.name: receiver for name in variables for receiver in _receivers(name)}
        self.alerts = outbox.waiting()
        self.owed = {alert.id: self._owed(alert, routes) for alert in self.alerts}

    def _owed(self, alert: Alert, routes: Sequence[Route]) -> list[str]:
        variables = {route.url_env for route in routes if route.wants(alert)}
        return [
            name for name, each in self.receivers.items() if each.url_env in variables and name not in alert.sent_to
        ]

    def run(self) -> str:
        unwanted = [alert for alert in self.alerts if not self.owed[alert.id]]
        self._save(unwanted)
        sent = 0
        for receiver, alerts in self._messages():
            if receiver.problem:
                continue
            elapsed = time.monotonic() - self.started
            if elapsed > TICK_SECONDS or not self.outbox.lease(self.now + timedelta(seconds=elapsed)):
                break
            sent += self._send(receiver, alerts)
        said = [f"{counted(sent, 'message')} sent."]
        if unrouted := sum(not alert.sent_to for alert in unwanted):
            said.append(f"{counted(unrouted, 'alert')} matched no route.")
        if waiting := sum(alert.finished_at is None for alert in self.alerts):
            said.append(f"{counted(waiting, 'alert')} will be tried again.")
        return " ".join(said + [f"{each.name}: {each.problem}" for each in self.receivers.values() if each.problem])

    def _messages(self) -> list[tuple[_Receiver, list[Alert]]]:
        """What has failed least goes first, so that one message that is always refused holds up no other."""
        grouped = defaultdict(list)
        for alert in self.alerts:
            for name in self.owed[alert.id]:
                grouped[name, alert.table_name].append(alert)
        messages = [(self.receivers[name], alerts) for (name, _), alerts in grouped.items()]
        return sorted(messages, key=lambda message: max(alert.failures for alert in message[1]))

    def _send(self, receiver: _Receiver, alerts: Sequence[Alert]) -> bool:
        receiver.problem = _notify(receiver, alerts, self.ledger.incidents(alerts[0].table_name))
        for alert in alerts:
            if receiver.problem:
                alert.failures += 1
            else:
                alert.sent_to.append(receiver.name)
                self.owed[alert.id].remove(receiver.name)
        self._save(alerts)
        return not receiver.problem

    def _save(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            alert.finished_at = None if self.owed[alert.id] else self.now
        self.outbox.save(alerts)


def _receivers(variable: str) -> list[_Receiver]:
    """One for each URL that the variable holds, so that none is sent a message again for another's sake."""
    import apprise

    urls = os.environ.get(variable, "").strip()
    if not urls:
        return [_Receiver(variable, variable, problem="this variable is not set.")]
    services = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Assay", app_desc="Assay"))
    if not services.add(urls):
        hint = "it holds no URL that Apprise knows. A plain webhook is json://host/path, or jsons:// for HTTPS."
        return [_Receiver(variable, variable, problem=hint)]
    return [_Receiver(f"{variable}#{n + 1}" if n else variable, variable, each) for n, each in enumerate(services)]


def _notify(receiver: _Receiver, alerts: Sequence[Alert], still_open: Sequence[Incident]) -> str | None:
    """Sends one message. Returns why it was not taken, if it was not."""
    import apprise

    message = compose(alerts, still_open, receiver.service.body_maxlen)
    outcome = apprise.Apprise(receiver.service).notify(
        message.body, message.title, message.tone, body_format=apprise.NotifyFormat.TEXT, timeout=SEND_SECONDS
    )
    if outcome:
        return None
    cause = next((entry.message for entry in outcome.logs()), "the message was not taken.")
    return one_line(scrub(cause, os.environ[receiver.url_env]), 200)
