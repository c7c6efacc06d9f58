"""Times contenders in fresh processes, in turn, and refuses a run whose failing rows are not the planted ones."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
_QUIET = {"SODA_CORE_TELEMETRY_ENABLED": "false", "GX_ANALYTICS_ENABLED": "false", "DAGSTER_DISABLE_TELEMETRY": "1"}


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


@dataclass(frozen=True)
class Contender:
    """A command that prints JSON: `results` as `assay check` does, and `wall` and `cpu` if it times itself."""

    name: str
    command: Sequence[object]
    failing: Mapping[str, int]
    environment: Mapping[str, str] = field(default_factory=dict)
    before: Callable[[], None] = lambda: None  # untimed


def _verify(contender: Contender, results: list[dict[str, Any]]) -> None:
    """Row rules must count what was planted, and the other rules must pass."""
    found = {result["name"]: result["failing_rows"] for result in results if result["name"] in contender.failing}
    wrong = [f"{name}: {found.get(name)}, not {n}" for name, n in contender.failing.items() if found.get(name) != n]
    others = [result for result in results if result["name"] not in contender.failing]
    wrong += [f"{result['name']}: {result['status']}" for result in others if result["status"] != "pass"]
    if wrong:
        sys.exit(f"{contender.name} disagrees with the planted defects. {'; '.join(wrong)}")


def run(contender: Contender) -> Cost:
    contender.before()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ASSAY_", "DAGSTER_"))}
    environment = {**inherited, **_QUIET, **contender.environment}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        command = list(map(str, contender.command))
        process = subprocess.Popen(command, stdout=output, stderr=log, cwd=ROOT, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        log.seek(0)
        try:
            answer = json.load(output)
        except ValueError:
            sys.exit(f"{contender.name} exited with {process.returncode} and no results:\n{log.read()[-3000:]}")
    _verify(contender, answer["results"])
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(answer.get("wall", wall), answer.get("cpu", usage.ru_utime + usage.ru_stime), peak)


def race(contenders: Sequence[Contender], repeat: int) -> list[Cost]:
    """Each contender's medians."""
    rounds = [[run(contender) for contender in contenders] for _ in range(repeat)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def table(contenders: Sequence[Contender], costs: Sequence[Cost]) -> str:
    """In Markdown. The last column is each contender's wall time over the first one's."""
    lines = ["| | Wall s | CPU s | Peak MB | Time |", "|---|--:|--:|--:|--:|"]
    for contender, (wall, cpu, peak) in zip(contenders, costs, strict=True):
        lines.append(f"| {contender.name} | {wall:.2f} | {cpu:.2f} | {peak:,.0f} | {wall / costs[0].wall:.2f}× |")
    return "\n".join(lines)
