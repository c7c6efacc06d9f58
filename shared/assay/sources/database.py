"""A table or query in another Postgres database, streamed through a file in one read-only transaction."""

import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from assay.errors import SourceError, scrub
from assay.sources.job import MAX_ROW_BYTES, Job, identifier, path_literal, refuse_duplicates
from assay.sources.typed import Part, create_from_parts

_CONNECT_TIMEOUT_SECONDS = 10
_TYPES = {
    psycopg.postgres.types[name].oid: native
    for name, native in {
        "bool": "BOOLEAN",
        "int2": "BIGINT",
        "int4": "BIGINT",
        "int8": "BIGINT",
        "float4": "DOUBLE",
        "float8": "DOUBLE",
        "numeric": "DECIMAL",
        "date": "DATE",
        "time": "TIME",
        "timestamp": "TIMESTAMP",
        "timestamptz": "TIMESTAMPTZ",
        "bytea": "BLOB",
    }.items()
}
_SETTINGS = {"DateStyle": "ISO", "extra_float_digits": "3", "bytea_output": "hex"}

Window = tuple[str, datetime, datetime]


def read_database(job: Job, timezone: str, window: Window | None) -> None:
    source = job.source
    url = os.environ.get(source.url_env or "", "").strip()
    if not url:
        raise SourceError(f"The environment variable {source.url_env} is not set; it must hold a Postgres URL.")
    label = f"{source.table or 'the query'} from {source.url_env}"
    path = job.scratch_file()
    connection = _connect(url, source.url_env or "")
    try:
        with connection:
            columns = _export(job, connection, path, timezone, window)
    except psycopg.Error as error:
        reason = error.diag.message_primary or str(error).partition("\n")[0]
        if job.sensitive and not isinstance(error, psycopg.ProgrammingError | psycopg.OperationalError):
            reason = type(error).__name__  # the message may quote a value
        raise SourceError(f"Cannot read {label}: {scrub(reason, url)}.") from None
    refuse_duplicates((column.name for column in columns), label)
    create_from_parts(job, [Part(label, _relation(job, path, columns, label))], "TABLE")


def _connect(url: str, variable: str) -> psycopg.Connection:
    scheme, _, rest = url.partition("://")
    if scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise SourceError(f"{variable} must hold a URL that starts with postgresql://.")
    try:
        settings = conninfo_to_dict(f"postgresql://{rest}")
        if any("@" in str(settings.get(key, "")) for key in ("host", "port", "dbname")):
            raise psycopg.ProgrammingError  # part of the password was taken for these, and would be shown
        settings = {"connect_timeout": _CONNECT_TIMEOUT_SECONDS, "application_name": "assay", **settings}
        connection = psycopg.connect(psycopg.conninfo.make_conninfo(**settings), client_encoding="utf8")  # type: ignore[arg-type]
    except psycopg.ProgrammingError:
        raise SourceError(f"{variable} is not a valid URL; percent-encode any @, / or % in its password.") from None
    except psycopg.Error as error:
        reason = str(error).partition("\n")[0]
        raise SourceError(f"Cannot connect to the database in {variable}: {scrub(reason, url)}.") from None
    connection.read_only = True
    return connection


def _export(
    job: Job, connection: psycopg.Connection, path: Path, timezone: str, window: Window | None
) -> list[psycopg.Column]:
    for setting, value in {**_SETTINGS, "TimeZone": timezone}.items():
        connection.execute("SELECT set_config(%s, %s, true)", (setting, value))
    query = _query(job, connection)
    with connection.cursor("described") as cursor:  # Postgres declares a cursor only for one whole SELECT
        cursor.execute(query)
        columns = list(cursor.description or ())
    if not columns:
        raise SourceError(f"The source in {job.source.url_env} has no columns.")
    # The leading 0 keeps any row from looking like a blank line, which DuckDB would skip.
    statement = sql.SQL(r"COPY (SELECT 0, * FROM ({}{}) AS source WHERE {}) TO STDOUT (FORMAT csv, NULL '\N')").format(
        query, sql.SQL("\n"), _within(columns, window)
    )
    with path.open("wb") as file, connection.cursor().copy(statement) as copy:
        file.write(b"filler" + b",c" * len(columns) + b"\n")
        file.writelines(copy)
    return columns


def _query(job: Job, connection: psycopg.Connection) -> sql.SQL | sql.Composed:
    if job.source.query is not None:
        return sql.SQL(_without_terminator(job.source.query))
    written = job.source.table or ""
    exact = sql.Identifier(*written.split("."))
    if '"' not in written:
        [(found,)] = connection.execute("SELECT to_regclass(%s)", (exact.as_string(),)).fetchall()
        if found:
            return sql.SQL("SELECT * FROM {}").format(exact)
    [(parts,)] = connection.execute("SELECT parse_ident(%s)", (written,)).fetchall()
    return sql.SQL("SELECT * FROM {}").format(sql.Identifier(*parts))


def _without_terminator(query: str) -> str:
    from sqlglot import TokenType, tokenize
    from sqlglot.errors import TokenError

    try:
        tokens = tokenize(query, "postgres")
    except TokenError:
        return query  # Postgres will say what is wrong with it
    return query[: tokens[-1].start] if tokens and tokens[-1].token_type == TokenType.SEMICOLON else query


def _within(columns: Sequence[psycopg.Column], window: Window | None) -> sql.Composable:
    """A condition that keeps at least the window's rows, and those that belong to no window."""
    for column in columns:
        kind = _TYPES.get(column.type_code, "")
        if window and column.name.casefold() == window[0].casefold() and kind.startswith(("DATE", "TIMESTAMP")):
            margin = timedelta(days=kind != "TIMESTAMPTZ")  # local times are ambiguous where the clocks change
            return sql.SQL("{0} IS NULL OR {0} >= {1} AND {0} < {2}").format(
                sql.Identifier(column.name), window[1] - margin, window[2] + margin
            )
    return sql.SQL("true")


def _relation(job: Job, path: Path, columns: Sequence[psycopg.Column], label: str) -> str:
    cells = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(columns)))
    rows = (
        f"read_csv({path_literal(path)}, auto_detect = false, header = true, delim = ',', "
        f"columns = {{filler: 'VARCHAR', {cells}}}, "
        r"""quote = '"', escape = '"', new_line = '\n', nullstr = '\N', allow_quoted_nulls = false, """
        f"max_line_size = {MAX_ROW_BYTES}, hive_partitioning = false)"
    )
    outputs = []
    for at, column in enumerate(columns):
        native, cell = _TYPES.get(column.type_code, "VARCHAR"), f"c{at}"
        if native == "DECIMAL":
            cell = f"nullif({cell}, 'NaN')"
            native = _numeric_type(job, rows, cell, column, label)
        value = f"unhex({cell}[3:])" if native == "BLOB" else f"CAST({cell} AS {native})"
        outputs.append(f"{value} AS {identifier(column.name)}")
    return f"(SELECT {', '.join(outputs)} FROM {rows})"


def _numeric_type(job: Job, rows: str, cell: str, column: psycopg.Column, label: str) -> str:
    """A decimal that holds every value exactly; or text, if `types` is about to say what the column is."""
    if column.precision and column.scale is not None and 0 <= column.scale <= column.precision <= 38:
        return f"DECIMAL({column.precision}, {column.scale})"
    whole = f"max(length(ltrim(split_part({cell}, '.', 1), '-')))"
    fraction = f"max(length(rtrim(split_part({cell}, '.', 2), '0')))"
    [(digits, scale, infinite)] = job.db.execute(
        f"SELECT coalesce({whole}, 1), coalesce({fraction}, 0), bool_or({cell} LIKE '%Infinity') FROM {rows}"
    ).fetchall()
    if digits + scale <= 38 and not infinite:
        return f"DECIMAL(38, {max(scale, min(9, 38 - digits))})"
    if job.declared_type(column.name):
        return "VARCHAR"
    raise SourceError(
        f"Column '{column.name}' of {label} holds a number of more than 38 digits. "
        f"Read it with source.types: {{{column.name}: float}}, or as text."
    )
