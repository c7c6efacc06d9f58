import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from assay.cli import incidents
from assay.cli import ledger as ledger_command
from assay.errors import AssayError
from assay.ledger import Ledger
from tests.ledger.helpers import attempt, result


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace.yaml").touch()
    with Ledger(f"sqlite:///{tmp_path}/.assay/ledger.sqlite") as ledger:
        failure = result("id", "fail", failing_rows=3, checked_rows=12, message="[red]x[/oops] \x1b[2J")
        ledger.record([attempt(failure, result("volume", "warn", value=7))])
    return str(tmp_path)


def run(*arguments, app=incidents.app):
    outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def test_the_list_says_what_is_blocked_and_keeps_text_as_text(workspace):
    listed = run("-w", workspace)
    assert "1  blocked  orders  id" in listed
    assert "3 of 12 rows (25%). [red]x[/oops]" in listed
    assert "\x1b" not in listed
    assert "1 open incident. 1 warning not shown" in listed
    assert "volume" in run("-w", workspace, "--warnings")


def test_a_bad_backfill_is_one_entry_until_its_table_is_named(workspace):
    with Ledger(f"sqlite:///{workspace}/.assay/ledger.sqlite") as ledger:
        ledger.record([attempt("key:fail", table="daily", partition=f"2024-01-{day}") for day in range(10, 30)])
    assert "Also on 19 partitions from 2024-01-10 to 2024-01-28" in run("-w", workspace)
    assert [run("-w", workspace, *more).count("key") for more in ([], ["--table", "daily"])] == [1, 20]


def test_acknowledging_snoozing_and_accepting_show_in_the_json(workspace):
    run("ack", "1", "--who", "ana", "-w", workspace)
    run("-w", workspace, "snooze", "1", "--for", "2h")
    assert "Accepted 7" in run("accept", "orders", "--rule", "volume", "--reason", "a sale", "-w", workspace)
    [incident] = json.loads(run("-w", workspace, "--format", "json", "--warnings"))["incidents"]
    assert (incident["table"], incident["rule"], incident["acknowledged_by"]) == ("orders", "id", "ana")
    assert incident["snoozed_until"] > incident["acknowledged_at"] > incident["opened_at"]
    run("dismiss", "1", "--reason", "a test load", "-w", workspace)
    assert run("-w", workspace) == "No open incidents.\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["snooze", "1", "--for", "soon"], "not a duration"),
        (["snooze", "1", "--for", "999999999d"], "too long"),
        (["ack", "9"], "no incident 9"),
        (["--table", "order"], "Did you mean 'orders'"),
        (["accept", "orders", "--rule", "volume", "--reason", " "], "--reason is empty"),
    ],
)
def test_bad_arguments_are_named(workspace, arguments, said):
    with pytest.raises(AssayError, match=said):
        run("-w", workspace, *arguments)


def test_migrating_needs_only_the_ledgers_url(ledger_url, tmp_path, monkeypatch):
    monkeypatch.setenv("ASSAY_LEDGER", ledger_url)
    monkeypatch.chdir(tmp_path)
    said = run("migrate", app=ledger_command.app)
    assert "is at revision 0" in said
    assert "s3cr3t" not in said


def test_the_commands_import_nothing_heavy_until_they_run():
    imports = "import sys, assay.cli.incidents, assay.cli.ledger, assay.cli.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", imports], text=True).split()
    assert not {"sqlalchemy", "jinja2", "apprise", "dagster"} & set(loaded)
