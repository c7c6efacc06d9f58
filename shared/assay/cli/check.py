"""`assay check`: rule files against data where it is."""

import gc
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.errors import AssayError, RuleFileError, did_you_mean, scrub

if TYPE_CHECKING:
    from assay.tablefile import TableFile


class Format(StrEnum):
    text = "text"
    json = "json"
    junit = "junit"


def check(
    rules: Annotated[list[Path], typer.Argument(help="Rule files, or folders of them.")],
    data: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="The file that a table name means.")
    ] = None,
    warehouse: Annotated[str | None, typer.Option(metavar="URL", help="Where to find tables.")] = None,
    now: Annotated[str | None, typer.Option(metavar="TIME", help="Judge freshness at this ISO 8601 time.")] = None,
    sample: Annotated[int | None, typer.Option(min=0, max=1000, help="Failing rows to show for each rule.")] = None,
    format: Format = Format.text,
    explain: Annotated[bool, typer.Option("--explain", help="Also print the plan: each query, and its time.")] = False,
) -> None:
    """Check files or tables where they are. Writes nothing. Exits 1 on a failure, 2 if something could not run."""
    with _uncollected():
        from assay.cli import output
        from assay.direct import Checker, Results
        from assay.gates.desk import unable
        from assay.tablefile import files_in, read_table_file
        from assay.warehouse import open_warehouse

    files = [read_table_file(path) for path in files_in(rules)]
    if not files:
        raise AssayError(f"There are no rule files in {', '.join(map(str, rules))}.")
    given, moment, found = _named_paths(data or [], files), _moment(now), []
    plan_stream = sys.stdout if format == Format.text else sys.stderr
    tell = (lambda line: print(output.plain(line), file=plan_stream)) if explain else None
    # What users' own functions print must not end up inside the JSON.
    with open_warehouse(warehouse) if warehouse else nullcontext() as connection, redirect_stdout(sys.stderr):
        for file in files:
            known = [*_parents_beside(file), *files]
            checker = Checker(known, given, connection, now=moment, sample=sample, explain=tell)
            try:
                found += checker.check(file)
            except AssayError as error:
                found += unable(file, file.rules, error)
                if format != Format.text:
                    typer.echo(f"assay: {scrub(error)}", err=True)
    results = Results(found)
    if format == Format.json:
        print(json.dumps(results.to_dict(), indent=2))
    else:
        print(output.junit(found) if format == Format.junit else output.text(found))
    raise typer.Exit({"error": 2, "fail": 1}.get(results.status, 0))


@contextmanager
def _uncollected() -> Iterator[None]:
    """Imports make many objects and next to no garbage, so the collector need not look at them, then or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _moment(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise AssayError(f"--now: '{text}' is not an ISO 8601 time, such as 2024-06-01T09:00:00Z.") from None


def _named_paths(pairs: Sequence[str], files: Sequence["TableFile"]) -> dict[str, str]:
    """A name that no rule file uses is refused: the file would go unchecked while another passed in its place."""
    known = {".".join(name).casefold() for file in files for name in (file.name, *file.parents)}
    paths: dict[str, str] = {}
    for pair in pairs:
        name, equals, path = pair.partition("=")
        if not equals or not path:
            raise AssayError(f"--data takes NAME=PATH, as in --data {files[0].table}={pair}.")
        if name.casefold() in paths:
            raise AssayError(f"--data names {name} twice; a glob reads several files as one table.")
        paths[name.casefold()] = path
    if unused := [name for name in paths if name not in known]:
        problem = f"--data: no rule file names the table '{unused[0]}'.{did_you_mean(unused[0], known)}"
        if any(".".join(file.name).casefold() not in paths for file in files):
            raise AssayError(problem)
        typer.echo(f"assay: {problem}", err=True)
    return paths


def _parents_beside(file: "TableFile") -> list["TableFile"]:
    """The rule files of the tables that it refers to, where they lie in its folder under their own names."""
    from assay.tablefile import read_table_file

    found = []
    for path in (file.base / f"{name[0]}.yaml" for name in file.parents if len(name) == 1):
        try:
            found += [read_table_file(path)] if path.is_file() else []
        except RuleFileError:
            continue  # it was not asked for, and the rule that needs it will say that it has no data
    return found
