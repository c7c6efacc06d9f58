"""`assay.check` on a pandas DataFrame."""

import json
import sys

import pandas as pd

from assay import check
from benchmarks import workload
from benchmarks.runners import stopwatch


def main(orders: str, customers: str) -> None:
    frame, parents = pd.read_parquet(orders), pd.read_parquet(customers)
    with stopwatch() as times:
        results = check(frame, workload.rules(), tables={"customers": parents})
    print(json.dumps(results.to_dict() | times))


if __name__ == "__main__":
    main(*sys.argv[1:])
