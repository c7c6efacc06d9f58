"""A warehouse, a ledger and rule files, to take tables through the gates without Dagster."""

from dataclasses import replace
from textwrap import dedent

import duckdb
import psycopg

from assay.checking.scope import folded
from assay.gates import admin, ingestion, quality, stored
from assay.gates.desk import Run
from assay.gates.layout import PUBLISHED, RAW
from assay.ledger import Ledger
from assay.results import Override
from assay.tablefile import read_folder
from assay.warehouse import open_store, open_warehouse


def query(url, sql):
    """Reads or writes as any other client would."""
    if url.startswith("duckdb"):
        with duckdb.connect(url.removeprefix("duckdb:///")) as connection:
            return connection.execute(sql).fetchall()
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else []


class Site:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.ledger_url = f"sqlite:///{folder / 'ledger.sqlite'}"

    def tables(self, gate):
        return self.folder / "locations" / gate / "tables"

    def rules(self, gate, text="", table="t"):
        text = dedent(text)
        if gate == "ingestion" and "source:" not in text:
            text += f"\nsource: {{path: '{self.folder}/{table}*.csv'}}"
        self.tables(gate).mkdir(parents=True, exist_ok=True)
        (self.tables(gate) / f"{table}.yaml").write_text(f"table: {table}\n{text}\n")

    def table(self, ingestion="", quality="", table="t"):
        self.rules("ingestion", ingestion, table)
        self.rules("quality", quality, table)

    def deliver(self, *lines, name="t"):
        (self.folder / f"{name}.csv").write_text("\n".join(lines) + "\n")

    def through(self, gate, table, work, **options):
        files = {folded(file.name): file for file in read_folder(self.tables(gate))}
        with Ledger(self.ledger_url) as ledger, open_store(self.url) as store:
            return work(store, files[tuple(table.split("."))], replace(Run(ledger, peers=files), **options))

    def load(self, table="t", origin="source", **options):
        return self.through("ingestion", table, lambda *given: ingestion.load(*given, origin), **options)

    def publish(self, table="t", only_pending=False, **options):
        return self.through(
            "quality", table, lambda *given: quality.publish(*given, only_pending=only_pending), **options
        )

    def check_raw(self, table="t", **options):
        return self.through("ingestion", table, stored.check_raw, **options)

    def check_published(self, table="t", **options):
        return self.through("quality", table, lambda *given: stored.check_stored(*given, "quality"), **options)

    def run(self, table="t", **options):
        return outcomes(self.load(table, **options)), outcomes(self.publish(table, **options))

    def override(self, *rules, table="t", partition=None):
        with open_store(self.url) as store:
            wishes = [Override(rule, "ada", "month end") for rule in rules]
            return admin.override(store, [RAW, PUBLISHED], table, wishes, partition)

    def pending(self, table="t"):
        file = next(file for file in read_folder(self.tables("quality")) if file.table == table)
        with open_warehouse(self.url) as warehouse:
            return list(quality.pending(file, quality.read_books(warehouse)))

    def sql(self, sql):
        return query(self.url, sql)

    def names(self):
        listed = "select table_schema || '.' || table_name from information_schema.tables"
        return {name for (name,) in self.sql(listed) if not name.startswith(("pg_", "information_schema"))}

    def rows(self, table, columns="*"):
        """Sorted; None where there is no such table."""
        return sorted(self.sql(f"select {columns} from {table}"), key=repr) if table in self.names() else None

    def ids(self, table):
        rows = self.rows(table, "id")
        return None if rows is None else sorted(row[0] for row in rows)

    def incidents(self):
        with Ledger(self.ledger_url) as ledger:
            return sorted((each.table, each.gate, each.rule or each.kind) for each in ledger.incidents())


def outcomes(attempts):
    """The one outcome, or each partition's."""
    if len(attempts) == 1 and attempts[0].partition is None:
        return attempts[0].outcome
    return {attempt.partition: attempt.outcome for attempt in attempts}


def verdict(attempts, name):
    return next(result for result in attempts[-1].results if result.name == name)
