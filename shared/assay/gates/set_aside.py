"""Reads the quarantine for people: each row with its reasons, and sensitive values hidden."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from assay.checking.marking import REASONS
from assay.checking.privacy import HIDDEN
from assay.checking.values import as_json
from assay.gates import quarantine, versions
from assay.gates.layout import LAYERS, RAW, Layer
from assay.gates.traits import guarded
from assay.sql import build
from assay.warehouse import Relation, Warehouse

_OWN = ("(reasons)", "(gate)", "(set aside at)")


@dataclass(frozen=True)
class Pile:
    """One table's rows at one gate."""

    warehouse: Warehouse
    table: str
    layer: Layer
    relation: Relation

    def rows(self, limit: int | None = None) -> Iterator[dict[str, Any]]:
        names = self.relation.names
        values = [build.text(HIDDEN) if name in self.relation.sensitive else build.column(name) for name in names]
        when = build.column(quarantine.SET_ASIDE_AT)
        query = build.select([build.column(REASONS), when, *values], self.relation.source)
        if limit is not None:
            query = query.order_by(exp.Ordered(this=when, desc=True)).limit(limit)
        for page in self.warehouse.stream(query):
            for reasons, at, *cells in page:
                own = (", ".join(reasons.splitlines()), self.layer.gate, at.replace(microsecond=0))
                yield dict(zip((*_OWN, *names), (*own, *cells), strict=True))

    def listing(self, limit: int) -> dict[str, Any]:
        reasons = build.column(REASONS)
        counts = self.warehouse.fetch(
            build.select([reasons, build.count_rows()], self.relation.source, group=[reasons])
        )
        by_rule: Counter[str] = Counter()
        for names, count in counts.values:
            by_rule.update(dict.fromkeys(names.splitlines(), count))
        return {
            "table": self.table,
            "gate": self.layer.gate,
            "rows": sum(count for _, count in counts.values),
            "reasons": dict(by_rule.most_common()),
            "sample": [
                {name: as_json(cell) for name, cell in row.items() if name != "(gate)"} for row in self.rows(limit)
            ],
        }


def tables(warehouse: Warehouse) -> list[str]:
    return sorted(versions.read_all(warehouse, RAW))


def piles(warehouse: Warehouse, table: str) -> list[Pile]:
    found = {layer: rows for layer in LAYERS.values() if (rows := quarantine.waiting(warehouse, layer, table))}
    sensitive = [
        name for layer in LAYERS.values() if found for name in versions.read(warehouse, layer, table).sensitive
    ]
    return [
        Pile(warehouse, table, layer, guarded(rows, sensitive))
        for layer, rows in found.items()
        if warehouse.count(rows)
    ]


def headings(some: Sequence[Pile]) -> list[str]:
    return [*dict.fromkeys(name for pile in some for name in pile.relation.names), *_OWN]
