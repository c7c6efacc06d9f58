"""`assay ledger`: looking after the ledger itself."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from assay.cli.options import WorkspaceOption

if TYPE_CHECKING:
    from assay.ledger import Ledger

app = typer.Typer(no_args_is_help=True)


def open_ledger(workspace: Path) -> "Ledger":
    """The workspace's ledger. One on a server, or at an absolute path, needs no workspace."""
    from assay.ledger import Ledger
    from assay.settings import Settings

    url = os.environ.get("ASSAY_LEDGER")
    if not url or (url.startswith("sqlite:///") and not url.startswith("sqlite:////")):
        url = Settings.find(workspace).ledger_url
    return Ledger(url)


@app.callback()
def ledger() -> None:
    """Look after the ledger of verdicts and incidents."""


@app.command()
def migrate(workspace: WorkspaceOption = Path()) -> None:
    """Create the ledger's tables, or bring them up to this release."""
    with open_ledger(workspace) as opened:
        typer.echo(f"The ledger at {opened.database.name} is at revision {opened.revision}.")
