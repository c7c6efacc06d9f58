"""The way in: choosing the reader for a source, and turning whatever goes wrong into a SourceError."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from assay.columns import Column
from assay.errors import SourceError, scrub
from assay.sources.files import SourceFile, find_files
from assay.sources.reading import ColumnRange, Reading
from assay.sources.spec import Source

if TYPE_CHECKING:
    import duckdb

    from assay.sources.context import ReadContext
    from assay.sources.grid import Grid
    from assay.sources.unpack import PlainFile


Since = tuple[str, Decimal | date]  # a column, and the lowest value wanted


class ReadOptions(TypedDict, total=False):
    """What the caller knows beyond the `source` block."""

    files: Sequence[SourceFile] | None  # in place of all that the source's path finds
    timezone: str
    stored: Sequence[Column]  # the columns that the warehouse already has
    sensitive: Collection[str]
    window: ColumnRange | None  # a hint: rows outside it may still be read
    conventions: Mapping[str, str]  # of the table's last Reading
    file_column: str | None  # adds a column with the index in `files` of each row's file; NULL without files
    since: Since | None  # of a database; rows without a value there are read too


def read_source(
    db: duckdb.DuckDBPyConnection, source: Source, base: Path, name: str, **options: Unpack[ReadOptions]
) -> Reading:
    """Makes the source's data queryable as the table or view `name`.

    `db` must be in no transaction, with its TimeZone set to `timezone`. `base` is the rule file's folder.
    """
    files = options.get("files")
    if files is None and source.python:
        from assay.sources.batches import read_function

        with _context(db, source, name, source.python, options) as context:
            read_function(context, base)
            return context.reading()
    if files is None and source.url_env:
        from assay.sources.database import read_database

        with _context(db, source, name, f"the database in {source.url_env}", options) as context:
            read_database(context, options.get("since"))
            return context.reading()
    files = find_files(source, base) if files is None else files
    if not files:
        raise SourceError("There is no file to read.")
    label = files[0].url + (f" or one of the {len(files) - 1} files after it" if files[1:] else "")
    with _context(db, source, name, label, options) as context:
        _read_files(context, files)
        return context.reading(len(files))


def read_frame(db: duckdb.DuckDBPyConnection, data: Any, name: str) -> None:
    """Makes a DataFrame, an Arrow table or any Arrow stream queryable as the view `name`, on this connection only."""
    from assay.sources.batches import read_table
    from assay.sources.frames import to_arrow

    with _context(db, Source(), name, "the data", {}) as context:
        read_table(context, to_arrow(data, "The data"), "The data")


@contextmanager
def _context(
    db: duckdb.DuckDBPyConnection, source: Source, name: str, label: str, options: ReadOptions
) -> Iterator[ReadContext]:
    import duckdb

    from assay.sources.context import ReadContext

    known: dict[str, Any] = {key: value for key, value in options.items() if key not in ("files", "since")}
    try:
        with TemporaryDirectory(prefix="assay-source-") as folder, ExitStack() as cleanup:
            yield ReadContext(db, source, name, Path(folder), cleanup, **known)
    except OSError as error:
        raise SourceError(f"Cannot read {label}: {error.strerror or scrub(error)}.") from None
    except duckdb.Error as error:
        reason = str(error).partition(":" if options.get("sensitive") else "\n")[0]  # the rest may quote a row
        raise SourceError(f"Cannot read {label}: {scrub(reason)}") from None


def _read_files(context: ReadContext, files: Sequence[SourceFile]) -> None:
    import duckdb

    from assay.sources.copies import note_copies
    from assay.sources.direct_csv import Irregular
    from assay.sources.parquet import parquet_parts
    from assay.sources.typed import create_from_parts
    from assay.sources.unpack import unpack

    plain = [each for index, file in enumerate(files) for each in unpack(context, file, index)]
    note_copies(context, files, plain)
    parquet = [file for file in plain if file.format == "parquet"]
    if not parquet:
        with suppress(duckdb.InvalidInputException, Irregular):  # Python will read or explain it
            return _read_text(context, plain, carefully=False)
        return _read_text(context, plain, carefully=True)
    if len(parquet) < len(plain):
        other = next(file for file in plain if file.format != "parquet")
        raise SourceError(f"{parquet[0].label} is Parquet but {other.label} is not; narrow the glob to one of them.")
    lasting = not any(file.path.is_relative_to(context.folder) for file in plain)
    return create_from_parts(context, parquet_parts(context, plain), "VIEW" if lasting else "TABLE")


def _read_text(context: ReadContext, files: Sequence[PlainFile], *, carefully: bool) -> None:
    from assay.sources.direct_csv import account_for_lines
    from assay.sources.folders import with_folder_columns
    from assay.sources.inference import create_typed
    from assay.sources.oddities import note_oddities
    from assay.sources.typed import create_empty

    found = [(file, _grid(context, file, carefully)) for file in files]
    grids = [with_folder_columns(context, file, grid) for file, grid in found if grid.names]
    if not grids:
        return create_empty(context, files[0].label)
    table = create_typed(context, grids)
    account_for_lines(context, grids)
    return note_oddities(table)


def _grid(context: ReadContext, file: PlainFile, carefully: bool) -> Grid:
    if file.format == "xlsx":
        from assay.sources.workbook import read_workbook

        return read_workbook(context, file)
    if file.format in ("json", "jsonl"):
        from assay.sources.json_rows import read_json

        return read_json(context, file)
    from assay.sources.delimited import read_delimited

    return read_delimited(context, file, carefully=carefully)
