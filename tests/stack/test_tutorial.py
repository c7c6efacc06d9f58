"""docs/tutorial.md, command by command."""

import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.command import until
from tests.support.dagster_ui import Dagster
from tests.support.docs import blocks
from tests.support.postgres import free_port
from tests.support.site import query

pytestmark = pytest.mark.stack

AUTOMATION = """{repositoriesOrError {... on RepositoryConnection {nodes {location {name}
    schedules {cronSchedule scheduleState {status}} sensors {sensorState {status}}}}}}"""


@pytest.fixture
def webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            server.alerts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.alerts = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_tutorial(tmp_path, webhook):
    port = free_port()
    steps = [
        step.replace("8000", str(webhook.server_port)).replace("3000", str(port))
        for step in blocks("docs/tutorial.md", "sh")
    ]
    *first, mend, dev = steps
    alerting = next(step for step in steps if step.startswith("export"))
    options = {
        "cwd": tmp_path,
        "text": True,
        "env": os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
    }

    said = subprocess.check_output(["bash", "-ec", "".join(first)], **options)
    assert "exit code 1" in said
    assert query(f"duckdb:///{tmp_path}/shop/.assay/warehouse.duckdb", "select count(*) from published.orders") == [
        (2000,)
    ]
    (alert,) = webhook.alerts
    assert "orders" in alert["title"]
    assert "blocked" in (alert["title"] + alert["message"]).lower()

    subprocess.check_call(["bash", "-ec", alerting + mend], **options)
    assert len(webhook.alerts) == 2
    assert "orders" in (tmp_path / "report.html").read_text()

    with subprocess.Popen(["bash", "-ec", f"{alerting}exec {dev}"], stdout=subprocess.PIPE, **options) as stack:
        try:
            assert any("Dagster is at" in line for line in stack.stdout)
            dagster = Dagster(f"http://127.0.0.1:{port}")
            found = {each["location"]["name"]: each for each in dagster.ask(AUTOMATION)["repositoriesOrError"]["nodes"]}
            assert sorted(found) == ["freshness", "ingestion", "quality"]
            assert found["ingestion"]["schedules"] == [
                {"cronSchedule": "0 6 * * *", "scheduleState": {"status": "RUNNING"}}
            ]
            assert {sensor["sensorState"]["status"] for each in found.values() for sensor in each["sensors"]} == {
                "RUNNING"
            }
            assert until(dagster.runs, "the runs of `assay run`")[-1]["jobName"] == "assay_ingestion"
        finally:
            stack.send_signal(signal.SIGINT)
    assert stack.returncode == 0
