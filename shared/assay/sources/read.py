"""The way in: choosing the reader for a source, and turning whatever goes wrong into a SourceError."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from assay.columns import Column
from assay.errors import SourceError, scrub
from assay.sources.files import SourceFile, find_files
from assay.sources.spec import Source

if TYPE_CHECKING:
    import duckdb

    from assay.sources.grid import Grid
    from assay.sources.job import Job
    from assay.sources.unpack import PlainFile


def read_source(
    db: duckdb.DuckDBPyConnection,
    source: Source,
    base: Path,
    name: str,
    *,
    files: Sequence[SourceFile] | None = None,
    timezone: str = "UTC",
    stored: Sequence[Column] = (),
    sensitive: Collection[str] = (),
    window: tuple[str, datetime, datetime] | None = None,
) -> None:
    """Makes the source's data queryable as the table or view `name`.

    `db` must be in no transaction, with its TimeZone set to `timezone`. `stored` are the columns that the warehouse
    already has. `window` (column, start, end) is a hint: rows outside it may still be read.
    """
    if files is None and source.python:
        from assay.sources.batches import read_function

        with _job(db, source, name, source.python, stored, sensitive) as job:
            read_function(job, base, window)
    elif files is None and source.url_env:
        from assay.sources.database import read_database

        with _job(db, source, name, f"the database in {source.url_env}", stored, sensitive) as job:
            read_database(job, timezone, window)
    else:
        files = find_files(source, base) if files is None else files
        if not files:
            raise SourceError("There is no file to read.")
        label = files[0].url + (f" or one of the {len(files) - 1} files after it" if files[1:] else "")
        with _job(db, source, name, label, stored, sensitive) as job:
            _read_files(job, files)


def read_frame(db: duckdb.DuckDBPyConnection, data: Any, name: str) -> None:
    """Makes a DataFrame, an Arrow table or any Arrow stream queryable as the view `name`, on this connection only."""
    from assay.sources.batches import read_table
    from assay.sources.frames import to_arrow

    with _job(db, Source(), name, "the data", (), ()) as job:
        read_table(job, to_arrow(data, "The data"), "The data")


@contextmanager
def _job(
    db: duckdb.DuckDBPyConnection,
    source: Source,
    name: str,
    label: str,
    stored: Sequence[Column],
    sensitive: Collection[str],
) -> Iterator[Job]:
    import duckdb

    from assay.sources.job import Job

    try:
        with TemporaryDirectory(prefix="assay-source-") as folder:
            yield Job(db, source, name, Path(folder), stored, sensitive)
    except OSError as error:
        raise SourceError(f"Cannot read {label}: {error.strerror or scrub(error)}.") from None
    except duckdb.Error as error:
        reason = str(error).partition(":" if sensitive else "\n")[0]  # the rest may quote a row
        raise SourceError(f"Cannot read {label}: {scrub(reason)}") from None


def _read_files(job: Job, files: Sequence[SourceFile]) -> None:
    import duckdb

    from assay.sources.typed import create_from_parts, parquet_parts
    from assay.sources.unpack import unpack

    plain = [each for file in files for each in unpack(job, file)]
    parquet = [file for file in plain if file.format == "parquet"]
    if not parquet:
        with suppress(duckdb.InvalidInputException):  # something irregular, which Python will read or explain
            return _read_text(job, plain, carefully=False)
        return _read_text(job, plain, carefully=True)
    if len(parquet) < len(plain):
        other = next(file for file in plain if file.format != "parquet")
        raise SourceError(f"{parquet[0].label} is Parquet but {other.label} is not; narrow the glob to one of them.")
    lasting = not any(file.path.is_relative_to(job.folder) for file in plain)
    parts = parquet_parts(job, [(file.label, file.path) for file in plain])
    return create_from_parts(job, parts, "VIEW" if lasting else "TABLE")


def _read_text(job: Job, files: Sequence[PlainFile], *, carefully: bool) -> None:
    from assay.sources.inference import create_typed
    from assay.sources.typed import create_empty

    grids = [grid for file in files if (grid := _grid(job, file, carefully)).names]
    if grids:
        create_typed(job, grids)
    else:
        create_empty(job, files[0].label)


def _grid(job: Job, file: PlainFile, carefully: bool) -> Grid:
    if file.format == "xlsx":
        from assay.sources.workbook import read_workbook

        return read_workbook(job, file)
    if file.format in ("json", "jsonl"):
        from assay.sources.json_rows import read_json

        return read_json(job, file)
    from assay.sources.delimited import read_delimited

    return read_delimited(job, file, carefully=carefully)
