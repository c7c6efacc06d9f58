"""Where a batch comes from: the table's source, the batch held at a block, or the quarantine."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from sqlglot import exp

from assay.errors import AssayError, SourceError
from assay.gates import quarantine, versions
from assay.gates.deciding import by_partition
from assay.gates.desk import Desk, Window
from assay.gates.layout import RAW, created, existing
from assay.gates.tables import has_values, respelt, shaped_like
from assay.gates.traits import Traits
from assay.gates.versions import Records
from assay.partitions import Key
from assay.sources import NoFiles, SourceFile, find_files, read_source
from assay.sql import build
from assay.sql.build import Sql
from assay.tablefile import TableFile
from assay.warehouse import Relation, Store
from assay.warehouse.duckdb import Engine as DuckDB

Origin = Literal["source", "held", "quarantine"]


@dataclass
class Batch:
    rows: Relation  # in the stage table
    origin: Origin
    files: list[list[str]] = field(default_factory=list)  # digests and URLs, to be recorded as loaded
    keys: list[Key] | None = None  # its partitions, where they are known beforehand
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    waiting: int = 0  # of a replay's rows, those that come from the quarantine


def in_a_partition(desk: Desk, engine: Store, rows: Relation) -> Sql:
    """From the first partition to the current one. It is false, never NULL, for a row without a time."""
    calendar = desk.traits.calendar
    assert calendar is not None
    span = calendar.spans(engine, rows, calendar.first, calendar.horizon(desk.now))
    return exp.Coalesce(this=span, expressions=[exp.false()])


def read_into(
    scratch: DuckDB, file: TableFile, stored: Relation | None, files: Sequence[SourceFile] | None, window: Window | None
) -> Relation:
    source, traits = file.header.source, Traits.of(file)
    assert source is not None
    read_source(
        scratch.connection,
        source,
        file.base,
        "delivery",
        files=files,
        timezone=traits.timezone,
        stored=stored.columns if stored else (),
        sensitive=traits.sensitive,
        window=(traits.partition.column, *window) if traits.partition and window else None,
    )
    rows = scratch.find("delivery")
    assert rows is not None
    if taken := [name for name in rows.names if name.lower().startswith("_assay_")]:
        raise SourceError(f"The column '{taken[0]}' has a name that Assay keeps for itself; rename it.")
    return _conformed(scratch, respelt(rows, stored.names), stored) if stored else rows


def _conformed(scratch: DuckDB, rows: Relation, stored: Relation) -> Relation:
    """Whole numbers arriving for a column of fractions are no change of type."""
    fractions = {
        c.name: "double" if c.type == "float" else "decimal(38, 0)"
        for c in stored.columns
        if c.type in ("float", "decimal")
    }
    widened = {
        column.name: fractions[column.name]
        for column in rows.columns
        if column.type == "integer" and column.name in fractions
    }
    if not widened:
        return rows
    values = [
        build.named(build.cast(build.column(n), widened[n]), n) if n in widened else build.column(n) for n in rows.names
    ]
    query = build.select(values, rows.source)
    return Relation(query, scratch.describe(query))


def _typed(store: Store, file: TableFile) -> Relation | None:
    """The stored table, less the text columns without a value: those are text only for want of evidence."""
    stored = existing(store, RAW.data(file.table))
    return stored and replace(
        stored, columns=tuple(c for c in stored.columns if c.type != "text" or has_values(store, stored, c))
    )


def _new_files(store: Store, file: TableFile) -> Iterator[list[tuple[str, SourceFile]] | None]:
    """The files of each delivery, with digests. A merge takes them one by one, so that a later file's row wins."""
    source, mode = file.header.source, file.header.load
    assert source is not None
    if not source.path:
        yield None
        return
    try:
        found = [(each.digest(), each) for each in find_files(source, file.base)]
    except NoFiles:
        if mode == "replace":
            raise
        return
    if mode == "merge":
        yield from ([(digest, each)] for digest, each in found if digest not in _loaded(store, file)[each.url])
        return
    if mode == "append":
        seen = {digest for digests in _loaded(store, file).values() for digest in digests}
        found = list({digest: each for digest, each in found if digest not in seen}.items())
    if found:
        yield found


def _loaded(store: Store, file: TableFile) -> dict[str, set[str]]:
    loaded = defaultdict(set)
    query = build.select(map(build.column, ("url", "digest")), RAW.book("files"), versions.of_table(file.table))
    for url, digest in store.fetch(query).values:
        loaded[url].add(digest)
    return loaded


def record_files(store: Store, file: TableFile, batch: Batch) -> None:
    """A replace remembers its files too, so that a change to `append` does not add them again.

    A merge forgets the later files of one that changed, so that they are merged again and still win.
    """
    book, table = RAW.book("files"), versions.of_table(file.table)
    if file.header.load == "replace" and batch.origin != "quarantine":
        store.delete(book, table)
    elif file.header.load == "merge" and batch.files:
        redone = [build.text(url) for url in {*_loaded(store, file), batch.files[0][1]} if url >= batch.files[0][1]]
        store.delete(book, build.all_of(table, build.column("url").isin(*redone)))
    rows = [(file.table.casefold(), digest, url, batch.id) for digest, url in batch.files]
    versions.insert_text(store, book, ("table_name", "digest", "url", "version"), rows)


def deliveries(store: Store, desk: Desk) -> Iterator[Batch]:
    """Stages each new delivery in turn. Raises SourceError."""
    file, stage, window = desk.file, RAW.side("stage", desk.file.table), desk.run.window
    for files in _new_files(store, file):
        with DuckDB.scratch(desk.traits.timezone) as scratch:
            digests = [[digest, each.url] for digest, each in files or ()]
            rows = read_into(scratch, file, _typed(store, file), [each for _, each in files] if files else None, window)
            if files is None and file.header.load != "replace":
                content = exp.Sum(this=scratch.row_hash([build.column(name) for name in rows.names]))
                digests = [[versions.digest([rows.names, by_partition(scratch, None, rows, content)[None]]), ""]]
                if digests[0][0] in _loaded(store, file)[""] or not scratch.count(rows):
                    return
            keys: list[Key] | None = None
            if (calendar := desk.traits.calendar) and window:
                keys = list(calendar.keys_between(window[0], min(window[1], calendar.horizon(desk.now))))
                stray = build.negated(in_a_partition(desk, scratch, rows))
                rows = rows.where(build.any_of(calendar.holds(scratch, rows, keys), stray))
            store.drop(stage)
            store.stage(stage, scratch, rows)
        store.analyze(stage)
        yield Batch(created(store, stage), "source", digests, keys)


def _staged(store: Store, desk: Desk, rows: exp.Query) -> Relation:
    stage = RAW.side("stage", desk.file.table)
    store.create(stage, rows, working=True)
    store.analyze(stage)
    return created(store, stage)


def require_held_as_now(file: TableFile, records: Records) -> None:
    """Rows held as an append would, as a replace, take the place of all the others."""
    if any(v.load != file.header.load or not Traits.of(file).cuts_like(v) for v in records.blocked.values()):
        raise AssayError(
            f"`load` or `partition` of {file.table} has changed since its batch was blocked; run it again."
        )


def require_replayable(file: TableFile, records: Records) -> None:
    """A replay that went through would resolve the blocked delivery's incident."""
    if None in records.blocked:
        raise AssayError(f"A delivery of {file.table} is blocked. Replay once it is overridden, or another has passed.")


def held(store: Store, desk: Desk, records: Records) -> Iterator[Batch]:
    """The blocked rows that someone has overridden a rule for."""
    rows = existing(store, RAW.side("held", desk.file.table))
    chosen = {key: version for key, version in records.blocked.items() if version.overrides}
    if rows is None or not chosen:
        return
    require_held_as_now(desk.file, records)
    if records.newest and not desk.traits.cuts_like(records.newest):  # they replace the whole table, so all must go
        chosen = records.blocked
    if calendar := desk.traits.calendar:
        stray = build.negated(in_a_partition(desk, store, rows))
        rows = rows.where(build.any_of(calendar.holds(store, rows, chosen), stray))
    first = next(iter(chosen.values()))
    keys = desk.in_window(chosen) if calendar else None
    yield Batch(_staged(store, desk, rows.select()), "held", first.files, keys, first.id)


def replay(store: Store, desk: Desk, records: Records) -> Iterator[Batch]:
    """The rows set aside. Where a load replaces, the stored rows come too, since rules judge them together."""
    waiting = quarantine.waiting(store, RAW, desk.file.table)
    stored = existing(store, RAW.data(desk.file.table))
    if waiting is None or stored is None:
        return
    keys: list[Key] | None = None
    if calendar := desk.traits.calendar:
        waiting = waiting.where(build.is_set(build.column(quarantine.PARTITION_START)))
        keys = [key for key in by_partition(store, calendar, waiting, build.count_rows()) if key not in records.blocked]
        stored, waiting = (rows.where(calendar.holds(store, rows, keys)) for rows in (stored, waiting))
    require_replayable(desk.file, records)
    if count := store.count(waiting):
        parts = [shaped_like(store, waiting, stored), *([stored] if desk.file.header.load == "replace" else [])]
        rows = _staged(store, desk, build.union_all([part.select() for part in parts]))
        yield Batch(rows, "quarantine", keys=keys, waiting=count)


def stand_in(store: Store, desk: Desk, peer: TableFile) -> Relation:
    """Another table's delivery, staged for this run only."""
    table = RAW.side("standin", peer.table)
    with DuckDB.scratch(Traits.of(peer).timezone) as scratch:
        rows = read_into(scratch, peer, None, None, None)
        store.drop(table)
        store.stage(table, scratch, rows)
    return created(store, table)
