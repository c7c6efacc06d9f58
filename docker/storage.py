"""Readies the databases for the chart's pods.

`wait` runs before the webserver and the daemon; `migrate` is the chart's install and upgrade hook.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

PATIENCE_SECONDS = 600
SETUP_LOCK = 0x61737361  # an advisory lock in Dagster's database
# The chart's own dagster.yaml would also load the run launcher, which needs a Kubernetes token.
INSTANCE = "storage: {postgres: {postgres_url: {env: DAGSTER_PG_URL}}}"


def connect(variable: str, scheme: str) -> psycopg.Connection:
    """Connect to the URL in an environment variable, waiting for a server or a role that is not there yet."""
    try:
        url = make_url(os.environ[variable])
    except (ArgumentError, ValueError):
        sys.exit(f"{variable} is not a URL. Write it as {scheme}://USER:PASSWORD@HOST/DATABASE.")
    if not url.drivername.startswith(scheme):
        sys.exit(f"{variable} must begin with {scheme}://, not {url.drivername}://.")
    address = url.set(drivername="postgresql").render_as_string(hide_password=False)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return psycopg.connect(address, autocommit=True, connect_timeout=5)
        except psycopg.OperationalError as error:
            print(f"Waiting for {variable}: {str(error).splitlines()[0]}")
            time.sleep(2)
    sys.exit(f"Could not connect to {variable} in {PATIENCE_SECONDS} seconds.")


def create_dagster_tables(database: psycopg.Connection) -> None:
    """Dagster makes its tables when an instance first opens, and two processes doing so at once can crash."""
    if database.execute("SELECT 1 FROM pg_tables WHERE tablename = 'job_ticks'").fetchone():
        return
    import dagster as dg  # slow, and needed only on a new database

    with dg.DagsterInstance.get():
        print("Created Dagster's tables.")


def run(*command: str) -> None:
    if status := subprocess.run(command, check=False).returncode:
        sys.exit(status)


def main(action: str) -> None:
    with connect("DAGSTER_PG_URL", "postgresql+psycopg2") as database:
        database.execute("SELECT pg_advisory_lock(%s)", [SETUP_LOCK])
        create_dagster_tables(database)
    if action == "migrate":
        run("dagster", "instance", "migrate")
        connect("ASSAY_LEDGER", "postgresql").close()
        run("assay", "ledger", "migrate")


if __name__ == "__main__":
    if sys.argv[1:] not in (["wait"], ["migrate"]):
        sys.exit("usage: storage.py wait|migrate")
    with tempfile.TemporaryDirectory() as home:
        Path(home, "dagster.yaml").write_text(INSTANCE)
        os.environ["DAGSTER_HOME"] = home
        main(sys.argv[1])
