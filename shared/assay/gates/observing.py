"""Freshness: judges a stored table, or a source that Assay does not load."""

from collections.abc import Callable

from assay.checking.judging import judge_stored
from assay.checking.scope import Scope
from assay.direct import Checker
from assay.errors import AssayError, RuleError, WarehouseError
from assay.gates import versions
from assay.gates.desk import Desk, Run, file_modified, unable
from assay.gates.layout import PUBLISHED, RAW
from assay.gates.stored import check_stored
from assay.gates.tables import find_stored
from assay.gates.traits import Traits
from assay.results import Attempt, Result
from assay.sql import build
from assay.tablefile import TableFile
from assay.warehouse import Relation, Warehouse
from assay.warehouse.duckdb import Engine as DuckDB


def observe(connect: Callable[[], Warehouse | None], file: TableFile, run: Run) -> list[Attempt]:
    """An unreachable warehouse is every rule's `error`, and is raised. `connect` gives None before any load."""
    with DuckDB.scratch() as scratch:
        desk = Desk(scratch, file, "freshness", PUBLISHED, Traits.of(file), run)
        try:
            if all(getattr(rule, "modified", None) == "file" for rule in desk.selected):
                results = _of_files(desk)
            elif (warehouse := connect()) and (not file.header.source or _is_known(warehouse, file)):
                return check_stored(warehouse, file, run, "freshness")
            elif file.header.source:
                results = Checker([file], {}, now=desk.now).check(file, desk.selected, sets_aside=False)
            else:
                raise RuleError(f"There is no table {file.table}: nothing has been loaded yet.")
        except WarehouseError as error:
            desk.report([desk.attempt("published", "checked", unable(file, desk.selected, error))])
            raise
        except AssayError as error:
            results = unable(file, desk.selected, error)
        return desk.report([desk.attempt("published", "checked", results)])


def _is_known(warehouse: Warehouse, file: TableFile) -> bool:
    """A table that was blocked must go stale, so its source never stands in for it."""
    loads = versions.read(warehouse, RAW, file.table)
    return bool(loads.current or loads.blocked or find_stored(warehouse, file.name, PUBLISHED))


def _of_files(desk: Desk) -> list[Result]:
    no_rows = Relation(build.select([build.number(1)]), ())
    file = desk.file
    scope = Scope(
        desk.warehouse, file.table, no_rows, desk.traits.zone, desk.now, desk.find, lambda _: file_modified(file)
    )
    return judge_stored(desk.selected, scope)[None]
