"""Data with types of its own, such as Parquet files and DataFrames: uniting it, and applying a source's options."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from assay.columns import NUMERIC, Portable
from assay.errors import SourceError
from assay.sources.grid import Grid, Row
from assay.sources.inference import create_typed
from assay.sources.job import Job, fold, identifier, path_literal, refuse_duplicates, united_names
from assay.sources.spec import Source
from assay.sources.spellings import DUCKDB_TYPES

_PORTABLE: dict[str, Portable] = {
    "FLOAT": "float",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "timestamp"),
    **{
        sign + name: "integer" for sign in ("", "U") for name in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
    },
    **{native: kind for kind, native in DUCKDB_TYPES.items() if kind != "other"},
}


@dataclass(frozen=True)
class Part:
    label: str
    relation: str  # what follows FROM


def _portable(native: str) -> Portable:
    return "decimal" if native.startswith("DECIMAL") and native.endswith(")") else _PORTABLE.get(native, "other")


def _schema(job: Job, relation: str) -> dict[str, str]:
    return {row[0]: row[1] for row in job.db.execute(f"DESCRIBE SELECT * FROM {relation}").fetchall()}


def _has_values(job: Job, relation: str, name: str) -> bool:
    return bool(job.db.execute(f"SELECT 1 FROM {relation} WHERE {identifier(name)} IS NOT NULL LIMIT 1").fetchall())


def _parquet(paths: Sequence[Path]) -> str:
    """Footers leave NaN out of their ranges. Unless told so, DuckDB trusts them and answers that there is none."""
    return f"read_parquet([{', '.join(map(path_literal, paths))}], hive_partitioning = false, can_have_nan = true)"


def parquet_parts(job: Job, files: Sequence[tuple[str, Path]]) -> list[Part]:
    """One part for each run of labelled files that share a schema."""
    runs: list[tuple[str, list[tuple[str, str]], list[Path]]] = []
    for label, path in files:
        try:
            schema = list(_schema(job, _parquet([path])).items())
            _refuse_renamed(job, label, path, [name for name, _ in schema])
        except duckdb.Error as error:
            reason = str(error).partition("\n")[0].replace(str(path), label)
            raise SourceError(f"{label} is not a Parquet file, or is cut short: {reason}") from None
        if runs and runs[-1][1] == schema and not job.source.types:  # a misfit must name its own file
            runs[-1][2].append(path)
        else:
            runs.append((label, schema, [path]))
    return [Part(label, _parquet(paths)) for label, _, paths in runs]


def _refuse_renamed(job: Job, label: str, path: Path, names: Sequence[str]) -> None:
    """DuckDB reads the second of two like-named columns as `name_1`."""
    if any(name.endswith("_1") for name in names):
        written = [
            name for (name,) in job.db.execute(f"SELECT name FROM parquet_schema({path_literal(path)})").fetchall()
        ]
        refuse_duplicates([name if name in written else name.removesuffix("_1") for name in names], label)


def create_from_parts(job: Job, parts: Sequence[Part], kind: str) -> None:
    """Creates the job's TABLE or VIEW. It is `SELECT *` wherever no option or stored column asks for more."""
    schemas = [_schema(job, part.relation) for part in parts]
    names = united_names([(part.label, list(schema)) for part, schema in zip(parts, schemas, strict=True)])
    job.check_declared(names, parts[0].label)
    outputs: list[dict[str, str]] = [{} for _ in parts]
    retyped = []
    for name in names:
        found = {
            at: (own, native)
            for at, schema in enumerate(schemas)
            for own, native in schema.items()
            if fold(own) == fold(name)
        }
        declared = job.declared_type(name)
        if declared and any(_portable(native) != declared for _, native in found.values()):
            retyped.append(name)
        values = _as_text(job, found) if name in retyped else _agreed(job, name, parts, found)
        for at, output in enumerate(outputs):
            output[job.final_name(name)] = values.get(at, "NULL")
    queries = [_select(part, schema, output) for part, schema, output in zip(parts, schemas, outputs, strict=True)]
    if retyped:
        _create_retyped(job, parts, queries, [job.final_name(name) for name in retyped])
    else:
        job.create(kind, " UNION ALL ".join(queries))


def _select(part: Part, schema: dict[str, str], output: dict[str, str]) -> str:
    if list(output.items()) == [(name, identifier(name)) for name in schema]:
        return f"SELECT * FROM {part.relation}"
    return (
        f"SELECT {', '.join(f'{value} AS {identifier(name)}' for name, value in output.items())} FROM {part.relation}"
    )


def _as_text(job: Job, found: dict[int, tuple[str, str]]) -> dict[int, str]:
    values = {}
    for at, (name, native) in found.items():
        value = identifier(name)
        if _portable(native) == "float":
            value = f"CASE WHEN NOT isnan({value}) THEN {value} END"
        text = f"CAST({value} AS VARCHAR)"
        if _portable(native) in NUMERIC and job.source.decimal == "," and job.declared_type(name) in NUMERIC:
            text = f"replace({text}, '.', ',')"
        values[at] = job.without_null_values(text)
    return values


def _agreed(job: Job, name: str, parts: Sequence[Part], found: dict[int, tuple[str, str]]) -> dict[int, str]:
    """A column's value in each part. Parts must agree on its type, but one with only NULLs has no say."""
    values = {
        at: job.without_null_values(identifier(own)) if native == "VARCHAR" else identifier(own)
        for at, (own, native) in found.items()
    }
    stored = None if job.declared_type(name) else job.stored_column(name)
    natives = {native for _, native in found.values()}
    if len(natives) == 1 and '"NULL"' not in natives and (not stored or stored.type == _portable(*natives)):
        return values
    filled = {at: native for at, (own, native) in found.items() if _has_values(job, parts[at].relation, own)}
    if not filled:
        return dict.fromkeys(
            found, f"NULL::{DUCKDB_TYPES[stored.type if stored else job.declared_type(name) or 'text']}"
        )
    first, *others = filled
    for at in others:
        kinds = {_portable(filled[first]), _portable(filled[at])}
        if (len(kinds) > 1 and kinds != {"integer", "float"}) or (kinds == {"other"} and filled[first] != filled[at]):
            raise SourceError(
                f"Column '{name}' is {filled[first]} in {parts[first].label} but {filled[at]} in {parts[at].label}. "
                f"Say which it is with source.types, as in {{{name}: text}}."
            )
    if any(_portable(native) == "float" for native in filled.values()):
        for at in (at for at, native in filled.items() if _portable(native) == "integer"):
            too_long = f"SELECT 1 FROM {parts[at].relation} WHERE {values[at]} NOT BETWEEN -{2**53} AND {2**53} LIMIT 1"
            if job.db.execute(too_long).fetchall():
                raise SourceError(
                    f"Column '{name}' holds floats elsewhere, and in {parts[at].label} integers too long for a float. "
                    f"Say which it is with source.types, as in {{{name}: integer}}."
                )
    return {at: values[at] for at in filled}


def _create_retyped(job: Job, parts: Sequence[Part], queries: Sequence[str], names: list[str]) -> None:
    """Reads the columns that `types` changes as a text file's would be, and puts them back beside the others."""
    cells = ", ".join(f"{identifier(name)}::VARCHAR AS c{at}" for at, name in enumerate(names))
    grids = [
        _grid(job, part.label, names, f"SELECT {cells} FROM ({query})")
        for part, query in zip(parts, queries, strict=True)
    ]
    types = {name: kind for name in names if (kind := job.declared_type(name))}
    options = Source.model_construct(types=types, decimal=job.source.decimal, date_format=job.source.date_format)
    helper = replace(job, name=f"{job.name}_retyped", source=options)
    create_typed(helper, grids)
    replacements = ", ".join(f"retyped.{identifier(name)} AS {identifier(name)}" for name in names)
    job.create(
        "TABLE",
        f"SELECT given.* REPLACE ({replacements}) FROM ({' UNION ALL '.join(queries)}) AS given "
        f"POSITIONAL JOIN {identifier(helper.name)} AS retyped",
    )
    job.db.execute(f"DROP TABLE {identifier(helper.name)}")


def _grid(job: Job, label: str, names: list[str], query: str) -> Grid:
    def rows() -> Iterator[Row]:
        result = job.db.execute(query)
        yield from enumerate((row for batch in iter(lambda: result.fetchmany(10_000), []) for row in batch), 1)

    return Grid(label, names, query, rows, unit="row", empty_is_missing=False)


def create_empty(job: Job, label: str) -> None:
    """For data with no rows and so no columns, which only a stored table or `types` can supply."""
    types = {column.name: column.type for column in job.stored}
    types |= {job.final_name(name): kind for name, kind in job.source.types.items()}
    if not types:
        raise SourceError(f"{label} is empty: it has no rows, and so no columns.")
    columns = ", ".join(f"NULL::{DUCKDB_TYPES[kind]} AS {identifier(name)}" for name, kind in types.items())
    job.create("TABLE", f"SELECT {columns} LIMIT 0")
