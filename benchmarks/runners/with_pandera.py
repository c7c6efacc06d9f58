"""The workload as one lazily validated Pandera schema, with built-in checks wherever there is one."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from pandera.errors import SchemaErrors

from benchmarks import workload
from benchmarks.runners import report, stopwatch

_OLDEST = datetime.now() - timedelta(days=workload.MAX_AGE_DAYS)
_BY_REASON = {"SERIES_CONTAINS_NULLS": "not_null", "SERIES_CONTAINS_DUPLICATES": "unique"}


def _schema(pa: Any, parents: Any, of_frame: dict[str, Callable[[Any], Any]]) -> Any:
    checks: dict[str, list[Any]] = {column: [] for column in [*workload.REQUIRED, *workload.RANGES]}
    for column, values in workload.SETS.items():
        checks[column].append(pa.Check.isin(values, title=f"in_set_{column}"))
    for column, bounds in workload.RANGES.items():
        checks[column].append(pa.Check.in_range(*bounds, title=f"between_{column}"))
    for column, pattern in workload.PATTERNS.items():
        checks[column].append(pa.Check.str_matches(f"^{pattern}$", title=f"matches_{column}"))
    for column, (low, high) in workload.LENGTHS.items():
        checks[column].append(pa.Check.str_length(min_value=low, max_value=high, title=f"length_{column}"))
    checks["customer_id"].append(pa.Check.isin(parents, title="references_customer_id", error="no such customer"))
    columns = {
        column: pa.Column(checks=own, nullable=column not in workload.REQUIRED, unique=column in ("order_id", "email"))
        for column, own in checks.items()
    }
    return pa.DataFrameSchema(columns, checks=[pa.Check(check, title=name) for name, check in of_frame.items()])


def _pandas(orders: str, customers: str) -> tuple[Any, Any]:
    import pandas as pd
    import pandera.pandas as pa

    def in_order(left: str, right: str, frame: Any) -> Any:
        return ~(frame[left] > frame[right])

    of_frame: dict[str, Any] = {name: partial(in_order, *pair) for name, pair in workload.COMPARISONS.items()}
    of_frame["row_count"] = lambda frame: len(frame) > 0
    of_frame["mean_amount"] = lambda frame: 100 <= frame["amount"].mean() <= 2000
    of_frame["freshness"] = lambda frame: frame["created_at"].max() > _OLDEST
    return pd.read_parquet(orders), _schema(pa, pd.read_parquet(customers)["customer_id"].tolist(), of_frame)


def _polars(orders: str, customers: str) -> tuple[Any, Any]:
    import pandera.polars as pa
    import polars as pl

    conditions = {name: pl.col(left) <= pl.col(right) for name, (left, right) in workload.COMPARISONS.items()}
    conditions["row_count"] = pl.len() > 0
    conditions["mean_amount"] = pl.col("amount").mean().is_between(100, 2000)
    conditions["freshness"] = pl.col("created_at").max() > _OLDEST
    of_frame: dict[str, Any] = {
        name: partial(lambda condition, data: data.lazyframe.select(condition), condition)
        for name, condition in conditions.items()
    }
    return pl.read_parquet(orders), _schema(pa, pl.read_parquet(customers)["customer_id"].to_list(), of_frame)


def _failing_rows(error: Any) -> int:
    cases = error.failure_cases
    if error.reason_code.name == "SERIES_CONTAINS_DUPLICATES":  # to Pandera, missing values repeat each other
        return len(cases.dropna() if hasattr(cases, "dropna") else cases.drop_nulls())
    with suppress(AttributeError, TypeError):  # on pandas, a check of the frame lists each cell of a failing row
        return int(cases.loc[:, "index"].nunique())
    return len(cases)


def main(library: str, orders: str, customers: str) -> None:
    frame, schema = {"pandas": _pandas, "polars": _polars}[library](orders, customers)
    errors = []
    with stopwatch() as times:
        try:
            schema.validate(frame, lazy=True)
        except SchemaErrors as raised:
            errors = raised.schema_errors
    failing: Counter[str] = Counter()
    for error in errors:
        rule = _BY_REASON.get(error.reason_code.name)
        failing[f"{rule}_{error.schema.name}" if rule else error.check.title] += _failing_rows(error)
    report(failing, **times)


if __name__ == "__main__":
    main(*sys.argv[1:])
