"""`assay history` and `assay diff`: what a table's versions were, and how they differ."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from assay.cli.options import Format, WorkspaceOption
from assay.errors import AssayError

_LISTED = 20  # versions and deliveries, as text


def history(table: str, format: Format = Format.text, workspace: WorkspaceOption = Path()) -> None:
    """List a table's published versions and its deliveries, newest first. Held deliveries lead their list."""
    from assay.audit import versions
    from assay.settings import Settings
    from assay.warehouse import open_warehouse

    with open_warehouse(Settings.find(workspace).warehouse_url) as warehouse, warehouse.snapshot("UTC"):
        versions.require_known(warehouse, table)
        found = {"versions": versions.versions(warehouse, table), "deliveries": versions.deliveries(warehouse, table)}
    if format == Format.json:
        return print(json.dumps(found, indent=2))
    _list([_version_line(each) for each in found["versions"]], f"{table} has not been published.")
    held_first = sorted(found["deliveries"], key=lambda each: each["state"] != "held")
    print()
    return _list([each | {"at": _minute(each["at"])} for each in held_first], "No deliveries are recorded.")


def _minute(at: str) -> str:
    from datetime import UTC, datetime

    return f"{datetime.fromisoformat(at).astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _version_line(version: dict[str, Any]) -> dict[str, Any]:
    state = "current" if version["current"] else "restorable" if version["restorable"] else "expired"
    counts = {name: version[name] for name in ("rows", "added", "removed")}
    return {
        "version": version["version"],
        "at": _minute(version["at"]),
        **counts,
        "state": state,
        "note": version["note"],
    }


def _list(lines: list[dict[str, Any]], otherwise: str) -> None:
    from assay.cli import output

    print(*(output.grid(lines[:_LISTED], "", longest=100) if lines else [otherwise]), sep="\n")
    if lines[_LISTED:]:
        print(f"And {len(lines) - _LISTED:,} earlier; --format json lists all.")


def diff(
    table: str,
    first: Annotated[int | None, typer.Option("--from", metavar="V", help="By default, the one before --to.")] = None,
    last: Annotated[int | None, typer.Option("--to", metavar="V", help="By default, the current version.")] = None,
    blocked: Annotated[bool, typer.Option("--blocked", help="Compare the current version with what is held.")] = False,
    key: Annotated[list[str] | None, typer.Option(metavar="COL", help="Pairs changed rows. May be repeated.")] = None,
    format: Format = Format.text,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Show which rows and columns differ between two versions of a published table."""
    from assay.audit import diff as diffs
    from assay.audit import versions
    from assay.inputs.marks import sensitive_in_files
    from assay.project.workspace import table_files
    from assay.settings import Settings
    from assay.storage import open_storage
    from assay.storage.layout import LAYERS
    from assay.warehouse import open_warehouse

    if blocked and (first is not None or last is not None):
        raise AssayError("--blocked compares with the current version; leave out --from and --to.")
    settings = Settings.find(workspace)
    with open_warehouse(settings.warehouse_url) as warehouse:
        versions.require_known(warehouse, table)
    names = [name.strip() for given in key or () for name in given.split(",")]
    with (
        open_storage(settings.warehouse_url) as storage,
        storage.snapshot([layer.place(table) for layer in LAYERS.values()]),
    ):
        storage.engine.set_timezone("UTC")
        sides, what = diffs.blocked(storage, table) if blocked else diffs.between(storage, table, first, last)
        sensitive = {
            *diffs.sensitive_columns(storage.engine, table),
            *sensitive_in_files(table_files(settings.root), storage.engine)[table.casefold()],
        }
        found = diffs.compare(storage.engine, sides, names, sensitive)
    print(json.dumps(found, indent=2) if format == Format.json else "\n".join(_diff_lines(f"{table}, {what}", found)))


def _diff_lines(title: str, found: dict[str, Any]) -> list[str]:
    from assay.audit.diff import columns_in_words
    from assay.cli import output

    counts = ", ".join(f"{found[n]:,} {n}" for n in ("added", "removed", "changed"))
    lines = [f"{output.paint(output.plain(title), 'bold')}: {counts}"]
    lines += map(output.plain, columns_in_words(found["columns"]))
    for change in ("added", "removed", "changed"):
        if sample := [_cells(each) for each in found["sample"] if each["change"] == change]:
            some = f", {len(sample)} of {found[change]:,}" if len(sample) < found[change] else ""
            lines += ["", f"{change.capitalize()}{some}:", *output.grid(sample, "  ")]
    return lines


def _cells(entry: dict[str, Any]) -> dict[str, Any]:
    before = entry.get("before", entry["row"])
    return {name: cell if before[name] == cell else f"{before[name]} → {cell}" for name, cell in entry["row"].items()}
