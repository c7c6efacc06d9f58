"""One DuckDB query for each rule, straight on a file, as a test runner without a planner would send them."""

import sys

import duckdb

from benchmarks import workload
from benchmarks.runners import report


def _queries() -> dict[str, str]:
    fails = {f"not_null_{column}": f"{column} IS NULL" for column in workload.REQUIRED}
    for column, values in workload.SETS.items():
        fails[f"in_set_{column}"] = f"{column} NOT IN {tuple(values)}"
    for column, (low, high) in workload.RANGES.items():
        fails[f"between_{column}"] = f"{column} NOT BETWEEN {low} AND {high}"
    for column, pattern in workload.PATTERNS.items():
        fails[f"matches_{column}"] = f"NOT regexp_full_match({column}, '{pattern}')"
    for column, (low, high) in workload.LENGTHS.items():
        fails[f"length_{column}"] = f"length({column}) NOT BETWEEN {low} AND {high}"
    fails |= {name: f"{left} > {right}" for name, (left, right) in workload.COMPARISONS.items()}
    queries = {name: f"SELECT count(*) FROM orders WHERE {condition}" for name, condition in fails.items()}
    for column in ("order_id", "email"):
        repeats = f"SELECT count(*) AS n FROM orders WHERE {column} IS NOT NULL GROUP BY {column} HAVING n > 1"
        queries[f"unique_{column}"] = f"SELECT coalesce(sum(n), 0) FROM ({repeats})"
    orphans = "orders o LEFT JOIN customers c USING (customer_id) WHERE o.customer_id IS NOT NULL"
    return queries | {
        "references_customer_id": f"SELECT count(*) FROM {orphans} AND c.customer_id IS NULL",
        "row_count": "SELECT count(*) < 1 FROM orders",
        "mean_amount": "SELECT avg(amount) NOT BETWEEN 100 AND 2000 FROM orders",
        "freshness": f"SELECT max(created_at) < now() - INTERVAL {workload.MAX_AGE_DAYS} DAY FROM orders",
    }


def main(orders: str, customers: str) -> None:
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        for name, file in (("orders", orders), ("customers", customers)):
            read = connection.read_csv if file.endswith(".csv") else connection.read_parquet
            read(file).create_view(name)
        report({name: int(connection.execute(query).fetchall()[0][0]) for name, query in _queries().items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
