"""`assay run`: one pass through every location."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli.options import WorkspaceArgument
from assay.errors import AssayError

if TYPE_CHECKING:
    from assay.dagster.session import Session


def _day(option: str, text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise AssayError(f"{option}: '{text}' is not a date such as 2024-01-31.") from None


def _range(first: str | None, last: str | None) -> dict[str, str]:
    from assay.dagster.partitions import FROM_TAG, TO_TAG

    if first is None and last is None:
        return {}
    if first is None or last is None:
        raise AssayError("A backfill needs both --from and --to.")
    days = _day("--from", first), _day("--to", last)
    if days[1] < days[0]:
        raise AssayError(f"--to {last} is before --from {first}.")
    if days[0].year < 1900 or days[1].year > 9000:
        raise AssayError("--from and --to must lie between the years 1900 and 9000.")
    return {FROM_TAG: days[0].isoformat(), TO_TAG: days[1].isoformat()}


def run(
    workspace: WorkspaceArgument = Path(),
    first: Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first day of a backfill.")] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DATE", help="Its last day.")] = None,
) -> None:
    """Load, check and publish every table once. Exits 1 if one was blocked or stale, 2 if it could not run."""
    from assay.cli import summary
    from assay.dagster.session import open_session

    tags = _range(first, last)
    with open_session(workspace, summary.progress) as session:
        if tags and not any(file.header.partition for file in (*session.files("ingestion"), *session.files("quality"))):
            raise AssayError("--from and --to choose partitions, and no table here has a `partition`.")
        stopped = {step.file.table.casefold() for step in session.run("ingestion", tags=tags) if step.stopped}
        session.run("quality", lambda file: file.table.casefold() not in stopped, tags)
        session.run_downstream()
        session.run("freshness")
    finish(session, workspace)


def finish(session: "Session", workspace: Path) -> None:
    """Prints what happened, sends the alerts that no daemon is there to send, and exits accordingly."""
    from assay import alerts
    from assay.cli import summary
    from assay.ledger import Ledger
    from assay.settings import Settings

    print(summary.text(session))
    settings = Settings.find(workspace)
    try:
        if routes := alerts.load_routes(settings.root):
            with Ledger(settings.ledger_url) as ledger:
                typer.echo(alerts.deliver(ledger, routes, datetime.now(UTC)), err=True)
    except AssayError as error:
        typer.echo(f"assay: the alerts stay queued: {error}", err=True)
    raise typer.Exit(summary.exit_code(session))
