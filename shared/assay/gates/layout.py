"""Where things are in the warehouse. Each gate writes two schemas: its data's, and one for its own records."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from assay.results import Gate, Subject
from assay.sql import build
from assay.warehouse import Relation, Store, Warehouse

Side = Literal["quarantine", "held", "stage", "marked", "standin"]
LONGEST_NAME = 48  # bytes of a table's name, leaving room for a prefix within Postgres's 63

_BOOKS = {
    "versions": ("table_name", "partition_key", "state", "version", "record"),
    "files": ("table_name", "digest", "url", "version"),
}


@dataclass(frozen=True)
class Layer:
    name: Subject
    gate: Gate

    @property
    def private(self) -> str:
        return f"assay_{self.name}"

    def data(self, table: str) -> exp.Table:
        return build.table(self.name, table)

    def side(self, side: Side, table: str) -> exp.Table:
        return build.table(self.private, f"{side}_{table}")

    def book(self, book: str) -> exp.Table:
        return build.table(self.private, book)

    def lock(self, store: Store, table: str) -> AbstractContextManager[None]:
        """One writer of a table at a time."""
        return store.lock(f"{self.name}.{table.casefold()}")

    def prepare(self, store: Store) -> None:
        books = ["versions", "files"] if self.gate == "ingestion" else ["versions"]
        if all(store.find(self.private, book) for book in books):
            return
        with store.lock(f"layout of {self.name}"), store.transaction():
            store.ensure_schema(self.name)
            store.ensure_schema(self.private)
            for book in books:
                if not store.find(self.private, book):
                    fields = [build.named(build.cast(exp.null(), "text"), field) for field in _BOOKS[book]]
                    store.create(self.book(book), build.select(fields, where=exp.false()))


RAW = Layer("raw", "ingestion")
PUBLISHED = Layer("published", "quality")
LAYERS = {layer.name: layer for layer in (RAW, PUBLISHED)}


def existing(warehouse: Warehouse, table: exp.Table) -> Relation | None:
    return warehouse.find(table.db, table.name)


def created(warehouse: Warehouse, table: exp.Table) -> Relation:
    relation = existing(warehouse, table)
    assert relation is not None, table
    return relation
