"""`assay override`: admits one blocked version, on record."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli.options import WorkspaceOption
from assay.cli.run import finish
from assay.errors import AssayError

if TYPE_CHECKING:
    from assay.dagster.session import Session


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise AssayError("This account has no name; say who you are with --by.") from None


def carry_on(session: "Session", table: str, origin: str | None) -> None:
    """Takes one table through the gates that this workspace has, from rows that ingestion kept, if any."""
    from assay.dagster.ingestion import ORIGIN_TAG
    from assay.dagster.sensor import PENDING_TAG

    loading, publishing = session.file("ingestion", table), session.file("quality", table)
    if origin and any(
        step.stopped for step in session.run("ingestion", lambda file: file is loading, {ORIGIN_TAG: origin})
    ):
        return
    steps = session.run("quality", lambda file: file is publishing, {PENDING_TAG: "true"})
    if publishing and any(attempt.changed for step in steps for attempt in step.attempts):
        session.run_downstream([publishing])


def override(
    table: str,
    rule: Annotated[list[str], typer.Option(metavar="NAME", help="The rule that blocks it. May be repeated.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Recorded, and sent with the alert.")],
    partition: Annotated[
        str | None, typer.Option(metavar="KEY", help="Which, or `all`, where several are blocked.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who decided; by default, this account.")] = None,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Admit a blocked version despite a rule. The verdict stays, and the next version is judged as usual."""
    from assay.cli import summary
    from assay.dagster.session import open_session
    from assay.gates import admin, batches, versions
    from assay.gates.layout import LAYERS, RAW
    from assay.results import Override
    from assay.settings import Settings
    from assay.warehouse import open_store

    if not reason.strip():
        raise AssayError("--reason must say why.")
    wishes = [Override(name, by or _user(), reason.strip()) for name in dict.fromkeys(rule)]
    with open_session(workspace, summary.progress) as session:
        session.require(table)
        layers = [layer for layer in LAYERS.values() if session.file(layer.gate, table)]
        with open_store(Settings.find(workspace).warehouse_url) as store:
            if loading := session.file("ingestion", table):
                batches.require_held_as_now(loading, versions.read(store, RAW, table))
            layer = admin.override(store, layers, table, wishes, partition)
        carry_on(session, table, "held" if layer is RAW else None)
    finish(session, workspace)
