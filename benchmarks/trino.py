"""Checks TPC-H's lineitem on a Trino coordinator and two workers, and shows the client's peak memory at two scales.

    python -m benchmarks.trino

Each check is a process of its own. The tpch connector makes the rows as they are read, so the times include that.
Trino's own answers to queries written here by hand confirm the counts.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.support.trino import Trino

SCALES = {"tiny": 60_175, "sf1": 6_001_215}
RULES = """
table: tpch.{scale}.lineitem
rules:
  - row_count: {{min: 1}}
  - not_null: [orderkey, partkey, shipdate]
  - unique: [orderkey, linenumber]
  - {{in_set: returnflag, values: [A, N, R]}}
  - {{between: quantity, min: 1, max: 49, name: small}}
  - {{length: comment, max: 44}}
  - {{matches: shipmode, pattern: '[A-Z]+', name: one_word}}
  - {{references: orderkey, to: tpch.{scale}.orders.orderkey}}
  - {{expression: receiptdate <= commitdate, name: on_time}}
  - {{metric: avg(discount), min: 0.04, max: 0.06}}
"""
FAILING = {"small": "quantity > 49", "one_word": "shipmode = 'REG AIR'", "on_time": "receiptdate > commitdate"}
# The peak is read in the client itself, on Linux: getrusage would report this script's, which a child inherits.
CLIENT = """
import atexit, pathlib, runpy, sys
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr))
runpy.run_module("assay", run_name="__main__")
"""


def check(url: str, rules: Path) -> tuple[list[dict[str, Any]], float, float]:
    """The results, the seconds taken and the peak resident memory in MB."""
    command = [sys.executable, "-c", CLIENT, "check", str(rules), "--warehouse", url, "--format", "json"]
    started = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    peak = int(done.stderr.partition("VmHWM:")[2].split()[0])
    return json.loads(done.stdout)["results"], time.monotonic() - started, peak / 1024


def confirm(server: Trino, scale: str, results: list[dict[str, Any]]) -> None:
    counts = ", ".join(f"count_if({condition})" for condition in FAILING.values())
    [expected] = server.run(f"select {counts} from tpch.{scale}.lineitem")
    failed = {result["name"]: result["failing_rows"] for result in results if result["status"] != "pass"}
    assert failed == dict(zip(FAILING, expected, strict=True)), results
    assert results[0]["value"] == SCALES[scale]


def main() -> None:
    peaks = []
    with Trino(workers=2, heap="2G", quick=False) as server, tempfile.TemporaryDirectory() as folder:
        for scale, rows in SCALES.items():
            rules = Path(folder, f"{scale}.yaml")
            rules.write_text(RULES.format(scale=scale))
            results, seconds, peak = check(server.url(), rules)
            confirm(server, scale, results)
            peaks.append(peak)
            failing = sum(result["failing_rows"] or 0 for result in results)
            print(f"{scale}: {rows:,} rows, {len(results)} rules, {failing:,} failures, {seconds:.0f} s, {peak:.1f} MB")
        work = "select node_id, sum(raw_input_rows) from system.runtime.tasks where node_id like 'worker%' group by 1"
        print("Rows read, lately:", ", ".join(f"{node} {rows:,}" for node, rows in sorted(server.run(work))))
    print(f"{SCALES['sf1'] / SCALES['tiny']:.0f} times the rows, {peaks[1] / peaks[0]:.2f} times the client's memory")


if __name__ == "__main__":
    main()
