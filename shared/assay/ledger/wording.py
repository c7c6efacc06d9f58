"""The words for an incident that alerts, the report and the command line share."""

import os
import re
from typing import Protocol
from urllib.parse import quote

from assay.checking.values import counted

_KINDS = {"crash": "run crashed", "silent": "checks stopped"}


class Problem(Protocol):
    @property
    def kind(self) -> str | None: ...
    @property
    def rule(self) -> str | None: ...

    message: str | None
    checked_rows: int | None
    failing_rows: int | None


def name_of(problem: Problem) -> str:
    return problem.rule or _KINDS.get(str(problem.kind), str(problem.kind))


def account_of(problem: Problem) -> str:
    """What went wrong and by how much: the message, with the counts if it does not give them."""
    message, failing, checked = problem.message or "", problem.failing_rows, problem.checked_rows
    if not failing or re.search(rf"(?<![\d.,])({failing:,}|{failing}) (of|row)", message):
        return message
    if not checked:
        return f"{counted(failing, 'row')}. {message}".strip()
    return f"{failing:,} of {counted(checked, 'row')} ({100 * failing / checked:.3g}%). {message}".strip()


def run_url(run_id: str | None) -> str:
    """A run's page in Dagster, or the list of runs."""
    dagster = (os.environ.get("ASSAY_DAGSTER_URL") or "http://127.0.0.1:3000").rstrip("/")
    return f"{dagster}/runs/{quote(run_id, safe='')}" if run_id else f"{dagster}/runs"


def one_line(text: str, limit: int) -> str:
    """Users' text without line breaks or control characters, cut to a length."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def some_of(partitions: list[str]) -> str:
    """One partition's key, or how many there are and their range."""
    keys = sorted(set(partitions))
    return ", ".join(keys) if len(keys) <= 3 else f"{len(keys):,} partitions from {keys[0]} to {keys[-1]}"
