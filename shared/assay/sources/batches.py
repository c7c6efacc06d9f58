"""Running a `python` source, and making what it returns or yields queryable."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from assay.errors import SourceError
from assay.sources.frames import is_frame, to_arrow
from assay.sources.functions import describe_failure, import_function
from assay.sources.job import Job, identifier
from assay.sources.typed import Part, create_empty, create_from_parts, parquet_parts


def read_function(job: Job, base: Path, window: tuple[str, datetime, datetime] | None) -> None:
    reference = job.source.python or ""
    function = import_function(reference, base)
    result = _guarded(job, lambda: function(**_bounds(function, window)))
    if is_frame(result):
        read_table(job, to_arrow(result, f"The result of {reference}"), reference)
        return
    if not isinstance(result, Iterable) or isinstance(result, str | bytes | dict):
        what = "nothing" if result is None else f"a {type(result).__name__}"
        raise SourceError(f"{reference} returned {what}; it must return or yield DataFrames or Arrow tables.")
    files = list(_spooled(job, iter(result)))
    if files:
        create_from_parts(job, parquet_parts(job, files), "TABLE")
    else:
        create_empty(job, f"The result of {reference}")


def read_table(job: Job, table: pa.Table, label: str) -> None:
    if not table.num_columns:
        create_empty(job, label)
        return
    helper = f"{job.name}_frame"
    job.db.register(helper, table)
    create_from_parts(job, [Part(label, identifier(helper))], "VIEW")


def _bounds(function: Callable[..., Any], window: tuple[str, datetime, datetime] | None) -> dict[str, datetime]:
    if window is None:
        return {}
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {key: value for key, value in (("start", window[1]), ("end", window[2])) if takes_any or key in parameters}


def _guarded(job: Job, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except (Exception, SystemExit) as error:
        reason = describe_failure(error, with_message=not job.sensitive)
        raise SourceError(f"{job.source.python} failed: {reason}") from None


def _spooled(job: Job, batches: Iterator[Any]) -> Iterator[tuple[str, Path]]:
    """Each batch as a Parquet file, so that only one is in memory at a time."""
    number = 0
    while (batch := _guarded(job, lambda: next(batches, StopIteration))) is not StopIteration:
        number += 1
        label = f"batch {number} of {job.source.python}"
        table = to_arrow(batch, label)
        if table.num_columns:
            path = job.scratch_file()
            try:
                pyarrow.parquet.write_table(table, path)
            except pa.ArrowException as error:
                raise SourceError(f"Cannot store {label}: {error}") from None
            yield label, path
