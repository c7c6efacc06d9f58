import pytest

from tests.support.engines import DuckDB, Snowflake, Trino, engine_fixture

remote = engine_fixture([Trino, Snowflake])
# DuckDB takes part as the reference: it shows that what a test expects is what the rule file's SQL means.
engine = engine_fixture([DuckDB, Trino, Snowflake])
snowflake = engine_fixture([Snowflake])
trino = engine_fixture([Trino])


@pytest.fixture
def workspace(tmp_path):
    """Writes rule files into a workspace's folder of them, and returns the folder."""
    (tmp_path / "workspace.yaml").write_text("load_from: []")
    (tmp_path / "tables").mkdir()

    def write(**files):
        for name, text in files.items():
            (tmp_path / f"tables/{name}.yaml").write_text(text)
        return tmp_path / "tables"

    return write
