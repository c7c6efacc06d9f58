"""The HTML report: one page, read from the ledger alone, with no script and nothing to fetch."""

import os
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from assay.errors import AssayError
from assay.ledger import Ledger, wording
from assay.report import charts, formats
from assay.report.reading import read

__all__ = ["render", "write_report"]


def render(ledger: Ledger, now: datetime) -> str:
    environment = Environment(
        loader=PackageLoader("assay.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "account": wording.account_of,
        "ago": lambda moment: formats.ago(moment, now),
        "cell": formats.cell,
        "counted": wording.counted,
        "measured": formats.measured,
        "number": formats.number,
        "one_line": wording.one_line,
        "problem": wording.name_of,
        "run_url": wording.run_url,
        "some_of": wording.some_of,
        "stamp": formats.stamp,
        "trend": charts.trend,
    }
    with ledger.database.reading() as connection:
        tables = read(connection, now)
    return environment.get_template("page.html").render(tables=tables, now=now)


def write_report(ledger: Ledger, output: Path, now: datetime) -> None:
    """Replaces `output` in one step, so that a web server never shows half a page."""
    page = render(ledger, now).encode(errors="replace")
    try:
        if output.exists() and not output.is_file():  # such as /dev/stdout
            output.write_bytes(page)
            return
        target = output.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".assay-report-{os.getpid()}")
        try:
            draft.write_bytes(page)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AssayError(f"The report cannot be written to {output}: {error.strerror}.") from None
