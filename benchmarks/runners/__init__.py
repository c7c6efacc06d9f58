"""One program for each contender, and how they report. Peers import this too, so it needs only the standard library."""

import atexit
import gc
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# The `assay` command sets Python's garbage collector so. Every contender gets the same.
gc.set_threshold(50_000)
atexit.register(gc.freeze)


@contextmanager
def stopwatch() -> Iterator[dict[str, float]]:
    times: dict[str, float] = {}
    wall, cpu = time.perf_counter(), time.process_time()
    yield times
    times.update(wall=time.perf_counter() - wall, cpu=time.process_time() - cpu)


def report(failing: Mapping[str, int], **times: float) -> None:
    """A rule that judges the whole table counts as one failing row if it fails."""
    results = [{"name": name, "failing_rows": n, "status": "fail" if n else "pass"} for name, n in failing.items()]
    print(json.dumps({"results": results, **times}))
