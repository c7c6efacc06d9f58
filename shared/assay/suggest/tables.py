"""From files, or a warehouse's tables, to a suggestion for each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from assay.checking.scope import Name, Scope
from assay.errors import AssayError, WarehouseError
from assay.gates.tables import find_stored
from assay.sql import build
from assay.suggest import columns, keys
from assay.suggest.profile import profile
from assay.suggest.proving import proven
from assay.suggest.ranges import ranges
from assay.suggest.reading import read_file
from assay.suggest.suggestion import Proposal, Suggestion
from assay.warehouse import Relation, Warehouse
from assay.warehouse.duckdb import Engine as DuckDB


def _proposals(table: keys.Keyed, tables: Sequence[keys.Keyed]) -> Iterator[Proposal]:
    """Those about the whole table come first, since a very wide one has no room for all."""
    found, references = table.profile, list(keys.references(table, tables))
    referring = {proposal.rule["references"] for proposal in references}
    yield from columns.shape(found)
    yield from keys.uniqueness(table)
    yield from references
    yield from columns.freshness(found)
    yield columns.volume(found)
    yield from columns.required(found)
    for facts in found.columns:
        if value_set := columns.value_set(found, facts, referring):
            yield value_set
        elif facts.name not in referring:
            yield from ranges(facts, in_key=facts in table.key)


def _suggest(warehouse: Warehouse, relations: Mapping[str, Relation]) -> dict[str, Suggestion]:
    by_name = {_parts(table): rows for table, rows in relations.items()}
    zone, now = ZoneInfo("UTC"), datetime.now(UTC)
    tables = [
        keys.find_key(profile(Scope(warehouse, table, rows, zone, now, by_name.__getitem__, lambda _: None, sample=0)))
        for table, rows in relations.items()
    ]
    return {
        name: Suggestion(name, table.profile.rows, proven(list(_proposals(table, tables)), table.profile.scope))
        for name, table in zip(relations, tables, strict=True)
    }


def _parts(name: str) -> Name:
    try:
        return build.split_name(name)
    except ValueError as error:
        raise AssayError(str(error)) from None


def suggest_for_files(files: Mapping[str, Path | str]) -> dict[str, Suggestion]:
    """By table name. A file may be anything that `source.path` takes. Raises SourceError for one that is unreadable."""
    with DuckDB.scratch() as scratch:
        read = {
            table: read_file(scratch, str(path), f"_assay_file_{index}")
            for index, (table, path) in enumerate(files.items())
        }
        suggestions = _suggest(scratch, {table: rows for table, (rows, _) in read.items()})
    return {table: replace(suggestions[table], source_options=options) for table, (_, options) in read.items()}


def _spelt(name: Name) -> str:
    return ".".join(build.name(part).sql() if re.search(r'[."]', part) else part for part in name)


def _meant_by(warehouse: Warehouse, target: str) -> dict[str, Relation]:
    name = _parts(target)
    if len(name) <= 3 and (rows := find_stored(warehouse, name)):
        return {target: rows}
    members = [(*name, table) for table in (warehouse.tables(*name) if len(name) <= 2 else [])]
    found = {
        _spelt(member): find_stored(warehouse, member) for member in members if not member[-1].startswith("_assay")
    }
    if not found:
        raise WarehouseError(f"The warehouse has no table {target}, and no schema of that name with tables in it.")
    return {table: rows for table, rows in found.items() if rows}


def suggest_for_warehouse(warehouse: Warehouse, targets: Sequence[str]) -> dict[str, Suggestion]:
    """Each target is a table, or else a schema."""
    with warehouse.snapshot("UTC"):
        relations = {table: rows for target in targets for table, rows in _meant_by(warehouse, target).items()}
        return _suggest(warehouse, relations)
