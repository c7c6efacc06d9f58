import os

import pytest

from tests.support import postgres as local_postgres

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for setting in [name for name in os.environ if name.startswith("ASSAY_") and not name.startswith("ASSAY_TEST_")]:
    del os.environ[setting]  # tests must never reach a developer's own warehouse, ledger or alert routes
os.environ.pop("DAGSTER_HOME", None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres():
    if local_postgres.binaries() is None:
        pytest.skip("no Postgres binaries: install Debian's postgresql, or put initdb on PATH")
    with local_postgres.Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    return postgres.new_database()


@pytest.fixture(params=["duckdb", "postgres"])
def warehouse_url(request, tmp_path):
    if request.param == "duckdb":
        return f"duckdb:///{tmp_path / 'warehouse.duckdb'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def site(tmp_path, warehouse_url):
    from tests.support.site import Site

    return Site(tmp_path, warehouse_url)
