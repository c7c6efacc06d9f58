"""The cases. Each gives its contenders, the first of which is the one that the others are compared with."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import changes, dbt, workload
from benchmarks.supplies import Supplies, customers, orders, peer
from benchmarks.timing import Contender, runner

Case = Callable[[Supplies], list[Contender]]


def _check(supplies: Supplies, *options: object, sample: int = 0, rules: Any = None) -> list[object]:
    rules = rules or workload.rules()
    file = supplies.write(f"orders_{len(rules)}.yaml", {"table": "orders", "rules": rules})
    return [Path(sys.executable).with_name("assay"), "check", file, "--format", "json", "--sample", sample, *options]


def _on_duckdb(supplies: Supplies, name: str, rows: int, failing: workload.Failing = "few", **more: Any) -> Contender:
    url = f"duckdb:///{orders(rows, 'duckdb', failing=failing)}"
    return Contender(name, _check(supplies, "--warehouse", url, **more), workload.planted(rows, failing))


def duckdb(supplies: Supplies) -> list[Contender]:
    """A DuckDB table of 5M rows."""
    rows = supplies.scaled(5_000_000)
    soda = runner(peer("soda"), "with_soda", orders(rows, "duckdb"))
    return [
        _on_duckdb(supplies, "Assay", rows),
        _on_duckdb(supplies, "Assay, with samples", rows, sample=5),
        Contender("Soda Core", soda, workload.planted(rows)),
    ]


def postgres(supplies: Supplies) -> list[Contender]:
    """A Postgres table of 2M rows. CPU and memory are the client's."""
    rows = supplies.scaled(2_000_000)
    url, planted = supplies.postgres_shop(rows), workload.planted(rows)
    return [
        Contender("Assay", _check(supplies, "--warehouse", url), planted),
        Contender("Assay, with samples", _check(supplies, "--warehouse", url, sample=5), planted),
        Contender("Soda Core", runner(peer("soda"), "with_soda", url), planted),
        Contender("Great Expectations", runner(peer("gx"), "with_gx", url), planted),
    ]


def pandas(supplies: Supplies) -> list[Contender]:
    """A DataFrame of 5M rows. Times are of the call alone; memory includes the frame."""
    rows = supplies.scaled(5_000_000)
    files, planted = (orders(rows, "parquet"), customers("parquet")), workload.planted(rows)
    return [
        Contender("Assay, with samples", runner(sys.executable, "with_assay", *files), planted),
        Contender("Pandera on pandas", runner(peer("pandera"), "with_pandera", "pandas", *files), planted),
        Contender("Pandera on Polars", runner(peer("pandera"), "with_pandera", "polars", *files), planted),
    ]


def _on_file(supplies: Supplies, rows: int, suffix: str) -> list[Contender]:
    file, parent, planted = orders(rows, suffix), customers(suffix), workload.planted(rows)
    data = "--data", f"orders={file}", "--data", f"customers={parent}"
    return [
        Contender("Assay", _check(supplies, *data), planted),
        Contender("Assay, with samples", _check(supplies, *data, sample=5), planted),
        Contender("One DuckDB query for each rule", runner(sys.executable, "with_sql", file, parent), planted),
    ]


def parquet(supplies: Supplies) -> list[Contender]:
    """A Parquet file of 5M rows."""
    return _on_file(supplies, supplies.scaled(5_000_000), "parquet")


def csv(supplies: Supplies) -> list[Contender]:
    """A CSV file of 2M rows."""
    return _on_file(supplies, supplies.scaled(2_000_000), "csv")


def failing(supplies: Supplies) -> list[Contender]:
    """A DuckDB table of 5M rows, with samples on."""
    rows = supplies.scaled(5_000_000)
    return [
        _on_duckdb(supplies, "No row fails", rows, "none", sample=5),
        _on_duckdb(supplies, "Half of all rows fail", rows, "half", sample=5),
    ]


def growth(supplies: Supplies) -> list[Contender]:
    """A DuckDB table of 5M rows, then ten times the rules, then ten times the rows."""
    rows = supplies.scaled(5_000_000)
    more_rules = _on_duckdb(supplies, "Ten times the rules", rows, rules=workload.tenfold_rules())
    more_rows = _on_duckdb(supplies, "Ten times the rows", rows * 10)
    return [
        _on_duckdb(supplies, "30 rules", rows),
        replace(more_rules, failing=workload.tenfold_planted(rows)),
        more_rows,
        replace(
            more_rows,
            name="Ten times the rows, capped at 2 GB",
            command=["prlimit", "--data=2000000000", *more_rows.command],
        ),
    ]


def dagster(supplies: Supplies) -> list[Contender]:
    """100 rules on a DuckDB table of 100,000 rows, as one job on Dagster's default executor."""
    count = supplies.scaled(100, least=2)
    environment = {"BENCH_DATABASE": str(orders(100_000, "duckdb")), "BENCH_RULES": str(count)}
    passing = {rule["name"]: 0 for rule in workload.more_rules(count)}
    jobs = {
        "The floor: one op that only reports results": "dagster_alone",
        "Assay": "with_assay",
        "One @asset_check for each rule": "op_for_each_rule",
    }
    return [Contender(name, runner(sys.executable, "in_dagster", jobs[name]), passing, environment) for name in jobs]


def load(supplies: Supplies) -> list[Contender]:
    """A CSV file of 2M rows into an empty Postgres database. CPU and memory are the client's."""
    rows = supplies.scaled(2_000_000)
    files, planted, url = (orders(rows, "csv"), customers("csv")), workload.planted(rows), supplies.postgres.url("shop")
    return [
        Contender(name, runner(sys.executable, "loading", way, url, *files), planted, before=supplies.empty_shop)
        for name, way in (("COPY, ANALYZE and a check", "bare"), ("Load, check and publish", "gated"))
    ]


def tables(supplies: Supplies) -> list[Contender]:
    """Loading a quality location whose tables have 20 rules each. Times leave out the imports."""
    contenders = []
    supplies.write("workspace.yaml", {"load_from": []})
    for count in (supplies.scaled(50, least=2), supplies.scaled(50, least=2) * 10):
        for at in range(count):
            supplies.write(f"{count}/tables/t{at}.yaml", {"table": f"t{at}", "rules": workload.rules()[7:27]})
        command = runner(sys.executable, "location", supplies.folder / f"{count}/tables")
        contenders.append(Contender(f"{count} tables", command, {}))
    return contenders


CASES: dict[str, Case] = {
    case.__name__: case
    for case in (
        duckdb,
        postgres,
        pandas,
        parquet,
        csv,
        failing,
        growth,
        load,
        tables,
        dagster,
        *changes.CASES,
        *dbt.CASES,
    )
}


def append_iceberg(supplies: Supplies) -> str:
    """`assay run` on TPC-H's lineitem at sf1, into Iceberg through Trino, and then on 1% more."""
    from benchmarks import iceberg  # large, and a contender's peak memory starts from this process's

    return iceberg.append_iceberg(supplies)


# These have no contenders and no times. Each runs once, and gives its own table.
MEASURES: dict[str, Callable[[Supplies], str]] = {"append_iceberg": append_iceberg}
