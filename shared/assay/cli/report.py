"""`assay report`: the ledger as one HTML page."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from assay.cli.ledger import open_ledger
from assay.cli.options import WorkspaceOption


def report(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path("report.html"),
    workspace: WorkspaceOption = Path(),
) -> None:
    """Write one self-contained HTML page: what is blocked or stale, then every table's rules and trends."""
    from assay.report import write_report

    with open_ledger(workspace) as ledger:
        write_report(ledger, output, datetime.now(UTC))
    typer.echo(f"Wrote {output}")
