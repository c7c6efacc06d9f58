"""`assay run`, `init`, `override`, `quarantine` and `retire`, as a user runs them."""

import csv
import json
import re

import openpyxl
import pytest

from tests.support.command import Workspace, assay
from tests.support.docs import ROOT
from tests.support.site import query

POSITIVE = "rules: [{between: n, min: 0}]"


def test_the_repositorys_workspace_publishes_and_shows_its_defects(tmp_path):
    url = f"duckdb:///{tmp_path}/w.duckdb"
    env = {"ASSAY_WAREHOUSE": url, "ASSAY_LEDGER": f"sqlite:///{tmp_path}/l.sqlite", "DAGSTER_HOME": str(tmp_path)}
    done = assay("run", ROOT, env=env)
    assert done.returncode == 0, done.stdout
    warned = dict(re.findall(r"warn +(\w+) +([\d,]+) ", done.stdout))
    assert warned.items() >= {
        ("not_null_tailnum", "2,512"),
        ("references_tailnum", "50,094"),
        ("references_dest", "7,602"),
        ("one_reading_per_local_hour", "6"),
        ("between_wind_speed", "1"),
    }
    assert query(url, "select round(wind_speed) from assay_raw.quarantine_weather") == [(1048,)]
    assert query(url, "select sum(flights), count(distinct day) from analytics.daily_delays") == [(336_776, 365)]


def test_a_new_workspace_runs_at_once_and_blocks_a_bad_delivery(tmp_path):
    data = tmp_path / "Größe 2024.csv"
    data.write_text("id,size\n" + "".join(f"{n},{n % 7}\n" for n in range(200)))
    assert assay("init", tmp_path / "w", data).returncode == 0
    assert re.search(r"Größe_2024 +published +200 rows", assay("run", tmp_path / "w").stdout)
    data.write_text("id,size\n1,1\n1,2\n")
    done = assay("run", tmp_path / "w")
    assert done.returncode == 1
    assert re.search(r"blocked +at ingestion: .*unique_id", done.stdout)
    assert query(f"duckdb:///{tmp_path}/w/.assay/warehouse.duckdb", 'select count(*) from published."Größe_2024"') == [
        (200,)
    ]
    again = assay("init", tmp_path / "w", data)
    assert (again.returncode, "already has" in again.stderr) == (2, True)


def test_override_then_replay_then_retire(tmp_path, postgres_url):
    here = Workspace(tmp_path, postgres_url)
    here.table("rules: [{between: n, min: 0, quarantine: true}, {unique: id}]")
    here.downstream(total="select count(*) as id from t")
    here.deliver("id,n", "1,1", "1,2", "3,-1")
    assert re.search(r"total +skipped", here.assay("run").stdout)
    assert here.assay("override", "t", "--rule", "unique_id", "--reason", "known", "--by", "ada").returncode == 0
    assert (here.ids("published.t"), here.ids("analytics.total")) == ([1, 1], [2])
    here.rules("ingestion")
    assert here.assay("quarantine", "t", "--replay").returncode == 0
    assert (here.ids("published.t"), here.ids("analytics.total")) == ([1, 1, 3], [3])

    here.downstream()
    here.rules("quality", "rules: [{references: id, to: t.id}]", "u")
    for gate in ("ingestion", "quality"):
        (here.tables(gate) / "t.yaml").unlink()
    assert "u.yaml still refer to t" in here.assay("retire", "t").stderr
    (here.tables("quality") / "u.yaml").unlink()
    assert here.ids("published.t") == [1, 1, 3]
    assert here.assay("retire", "t", "--drop").returncode == 0
    assert not [name for name in here.names() if name.endswith((".t", "_t"))]


def test_a_backfill_takes_its_range_and_exits_1_for_a_bad_day(tmp_path):
    here = Workspace(tmp_path)
    here.table("partition: {column: at, every: day, start: 2024-01-01}", POSITIVE)
    here.deliver("id,at,n", "1,2024-01-01,1", "2,2024-01-02,-1", "3,2024-01-03,1", "4,2024-01-04,1")
    done = here.assay("run", "--from", "2024-01-02", "--to", "2024-01-03")
    assert (done.returncode, here.ids("published.t")) == (1, [3])
    assert "held back: 2024-01-02" in done.stdout


def test_quarantine_lists_and_exports_text_as_text(tmp_path):
    here = Workspace(tmp_path)
    here.table("sensitive: [mail]\nrules: [{between: n, min: 0, quarantine: true}]")
    here.deliver("n,note,mail", "1,a,a@example.com", "-1,=1+1,b@example.com")
    here.load()
    listing = here.assay("quarantine").stdout
    assert ("between_n (1)" in listing, "example.com" in listing) == (True, False)
    (pile,) = json.loads(here.assay("quarantine", "t", "--format", "json").stdout)["quarantine"]
    assert (pile["rows"], pile["sample"][0]["note"]) == (1, "=1+1")
    for name in ("out.csv", "out.xlsx"):
        assert here.assay("quarantine", "t", "--export", name).returncode == 0
    assert list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))[1][:4] == [
        "-1",
        "'=1+1",
        "***",
        "between_n",
    ]
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


@pytest.mark.parametrize(
    ("arguments", "rules", "cause"),
    [
        (["run"], "rules: [{uniqe: id}]", r"t\.yaml, line 2: uniqe.*'unique'"),
        (["run", "--from", "May", "--to", "June"], "", "--from: 'May' is not a date"),
        (["run", "/"], "", "workspace.yaml"),
    ],
)
def test_what_cannot_run_exits_2_with_its_cause(tmp_path, arguments, rules, cause):
    here = Workspace(tmp_path)
    here.table(rules)
    done = here.assay(*arguments)
    assert done.returncode == 2
    assert re.search(cause, done.stderr)


def test_a_failed_downstream_asset_and_an_age_that_is_late_or_unknown(tmp_path):
    here = Workspace(tmp_path)
    here.table()
    here.deliver("id,at", "1,2020-01-01")
    here.downstream(total="select missing as id from t", other="select absent from t")
    here.rules("freshness", "rules: [{freshness: at, max_age: 1d, severity: warn}]")
    done = here.assay("run")
    assert (done.returncode, here.incidents()) == (2, [(name, "downstream", "crash") for name in ("other", "total")])
    assert re.search(r"total +failed .*missing", done.stdout) and re.search(r"other +failed .*absent", done.stdout)
    assert re.search(r"t +published +1 row, but late; freshness_at", done.stdout)
    assert here.assay("report", "--output", tmp_path / "r.html").returncode == 0
    assert "missing" in (tmp_path / "r.html").read_text()

    here.downstream(total="select id from t")
    assert here.assay("retire", "other").returncode == 0
    here.rules("freshness", "rules: [{freshness: gone, max_age: 1d}]")
    done = here.assay("run")
    assert (done.returncode, here.incidents()) == (1, [("t", "freshness", "freshness_gone")])
    assert re.search(r"t +age unknown +freshness_gone", done.stdout)
