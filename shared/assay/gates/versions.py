"""Version records. Each is written in the transaction that writes its data, so the two cannot disagree.

A layer keeps, for each table or partition, the `current` version and the last one `blocked` since. History is the
ledger's. The record is JSON, so that a release can add to it and an older one can still read it.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import Any, Literal

from sqlglot import exp

from assay.errors import WarehouseError
from assay.gates.layout import Layer
from assay.partitions import Key
from assay.results import Override
from assay.sql import build
from assay.sql.build import Sql
from assay.warehouse import Store, Warehouse

FORMAT = 1
State = Literal["current", "blocked"]


@dataclass
class Version:
    table: str
    partition: Key
    state: State
    id: str  # a publication has the id of the raw version that it publishes
    at: datetime
    changed_at: datetime  # when this id became current
    rules_hash: str
    complete: bool  # every rule of the gate ran
    rows: int
    quarantined: int
    sensitive: list[str]
    timezone: str
    partitioning: dict[str, str] | None
    load: str = "replace"
    columns: list[str] = field(default_factory=list)  # ingestion: those that the batch had
    inputs: str = ""  # quality: all that the attempt depended on
    files: list[list[str]] = field(default_factory=list)  # a held batch's digests and URLs
    blockers: list[str] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, default=datetime.isoformat)

    @classmethod
    def from_json(cls, text: str) -> "Version":
        record = json.loads(text)
        if record["format"] > FORMAT:
            raise WarehouseError(f"{record['table']} was written by a newer Assay, in format {record['format']}.")
        record |= {key: datetime.fromisoformat(record[key]) for key in ("at", "changed_at")}
        record["overrides"] = [Override(o["rule"], o["who"], o["reason"]) for o in record["overrides"]]
        return cls(**{known.name: record[known.name] for known in fields(cls) if known.name in record})


@dataclass
class Records:
    """One table's, in one layer."""

    current: dict[Key, Version] = field(default_factory=dict)
    blocked: dict[Key, Version] = field(default_factory=dict)

    @property
    def newest(self) -> Version | None:
        return max(self.current.values(), key=lambda version: version.at, default=None)

    @property
    def changed_at(self) -> datetime | None:
        return max((version.changed_at for version in self.current.values()), default=None)

    @property
    def sensitive(self) -> list[str]:
        """As the last load said, and as any blocked since."""
        return sorted({name for v in (self.newest, *self.blocked.values()) if v for name in v.sensitive})

    def overrides(self, key: Key, version: str) -> list[Override]:
        """An override admits one version, however often that is checked."""
        found = (records.get(key) for records in (self.blocked, self.current))
        return next((record.overrides for record in found if record and record.id == version), [])

    def content(self) -> str:
        """Changes when the stored rows do, and not when the same rows are checked again."""
        return digest(sorted((key or "", version.id, version.rows) for key, version in self.current.items()))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


def of_tables(tables: Iterable[str]) -> Sql:
    return build.column("table_name").isin(*(build.text(table.casefold()) for table in tables))


def of_table(table: str) -> Sql:
    return of_tables([table])


def read_all(warehouse: Warehouse, layer: Layer, where: Sql | None = None) -> dict[str, Records]:
    """By the table's name in lower case."""
    found: dict[str, Records] = defaultdict(Records)
    if isinstance(warehouse, Store) and warehouse.find(layer.private, "versions"):
        for (text,) in warehouse.fetch(build.select([build.column("record")], layer.book("versions"), where)).values:
            version = Version.from_json(text)
            getattr(found[version.table.casefold()], version.state)[version.partition] = version
    return found


def read(warehouse: Warehouse, layer: Layer, table: str) -> Records:
    return read_all(warehouse, layer, of_table(table))[table.casefold()]


def forget(
    store: Store, layer: Layer, table: str, state: State | None = None, keys: Collection[Key] | None = None
) -> None:
    if keys is None or keys:
        of_keys = keys and build.column("partition_key").isin(*(build.text(key or "") for key in keys))
        of_state = state and build.column("state").eq(build.text(state))
        store.delete(layer.book("versions"), build.all_of(of_table(table), of_state or None, of_keys or None))


def write(store: Store, layer: Layer, versions: Sequence[Version]) -> None:
    """Replaces the records of one table that have the same partition and state."""
    state: State
    for state in ("current", "blocked"):
        if alike := [version for version in versions if version.state == state]:
            forget(store, layer, alike[0].table, state, [version.partition for version in alike])
    rows = [(v.table.casefold(), v.partition or "", v.state, v.id, v.to_json()) for v in versions]
    insert_text(store, layer.book("versions"), ("table_name", "partition_key", "state", "version", "record"), rows)


def insert_text(store: Store, table: exp.Table, names: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if tuples := [exp.Tuple(expressions=[build.text(value) for value in row]) for row in rows]:
        store.insert(table, names, exp.Values(expressions=tuples))
