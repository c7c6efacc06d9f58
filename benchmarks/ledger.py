"""What the sensor's tick, the report and recording cost with 1,000,000 verdicts in the ledger, against 100,000.

    python benchmarks/ledger.py [SMALL_URL LARGE_URL]

Both ledgers hold the same ten tables, and differ only in the length of their history. They are SQLite files in a
temporary folder, unless the URLs of two empty Postgres databases are given. Timings alternate between the two.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from assay.alerts import tick
from assay.ledger import Ledger, schema
from assay.report import render
from assay.results import Attempt, Gate, Result

SIZES = (100_000, 1_000_000)
TABLES, RULES, REPEATS = 10, 10, 15
GATES: tuple[Gate, ...] = ("ingestion", "quality")
NOW = datetime(2025, 1, 1, tzinfo=UTC)


def attempt(table: int, gate: Gate, hours_ago: int) -> Attempt:
    """Even tables have hourly partitions, and odd ones a version an hour. Rules warn now and then, and recover."""
    chance = random.Random(f"{table} {gate} {hours_ago}")
    name, at = f"table_{table}", NOW - timedelta(hours=hours_ago)
    results = [Result(name, "volume", "pass", value=chance.randint(950, 1050), expected=(900, 1100))]
    for rule in range(RULES - 1):
        failing = int(chance.random() < 0.01)
        sample = [{"id": hours_ago, "note": "a failing row"}] * failing
        results.append(Result(name, f"rule_{rule}", "warn" if failing else "pass", 1000, failing, sample=sample))
    made = Attempt(name, gate, "batch", "loaded", at, results, f"v{hours_ago}", rows=1000, owner="team:data")
    made.partition = None if table % 2 else f"{at:%Y-%m-%dT%H:%M}Z"
    made.run_id = f"run-{hours_ago}"
    if gate == "quality":
        made.subject, made.outcome = "raw", "published"
    return made


def fill(ledger: Ledger, verdicts: int, root: Path) -> None:
    for start in range(verdicts // (TABLES * RULES * len(GATES)), 0, -250):
        for table in range(TABLES):
            ledger.record([attempt(table, gate, ago) for gate in GATES for ago in range(start, start - 250, -1)])
    tick(ledger, root, NOW)  # empties the outbox: the one route wants none of it
    with ledger.database.reading() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(schema.verdicts)) == verdicts


def compare(label: str, ledgers: list[Ledger], work: Callable[[Ledger], object]) -> None:
    timings: list[list[float]] = [[] for _ in ledgers]
    for _ in range(REPEATS):
        for ledger, seconds in zip(ledgers, timings, strict=True):
            started = time.perf_counter()
            work(ledger)
            seconds.append(time.perf_counter() - started)
    small, large = map(statistics.median, timings)
    print(f"{label:<22}{small * 1000:>10.1f} ms{large * 1000:>10.1f} ms{large / small:>8.2f}")


def main(root: Path) -> None:
    for setting in [name for name in os.environ if name.startswith("ASSAY_")]:
        del os.environ[setting]  # nothing here may reach a real receiver
    (root / "alerts.yaml").write_text("routes: [{url_env: ASSAY_UNUSED, owner: 'team:data', severity: fail}]")
    ledgers = [Ledger(url) for url in sys.argv[1:] or [f"sqlite:///{root}/{size}.sqlite" for size in SIZES]]
    for ledger, size in zip(ledgers, SIZES, strict=True):
        if ledger.tables():
            sys.exit(f"{ledger.database.name} is not empty.")
        fill(ledger, size, root)
    print(f"{'median of ' + str(REPEATS):<22}{SIZES[0]:>13,}{SIZES[1]:>13,}{'ratio':>8}")
    compare("tick", ledgers, lambda ledger: tick(ledger, root, NOW))
    compare("report", ledgers, lambda ledger: render(ledger, NOW))
    compare("record an attempt", ledgers, lambda ledger: ledger.record([attempt(0, "ingestion", 0)]))
    compare("read 400 points", ledgers, lambda ledger: ledger.history("table_0", "quality").points("volume", limit=400))
    print("report size:", " and ".join(f"{len(render(ledger, NOW).encode()) // 1024} KiB" for ledger in ledgers))
    for ledger in ledgers:
        ledger.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
