"""The three locations' definitions, executed by Dagster in this process."""

import os
import time
from datetime import timedelta

import dagster as dg
import pytest

from assay import AssayError
from assay.dagster import freshness_definitions, ingestion_definitions, quality_definitions, sql_asset
from assay.dagster.workspace import entries
from tests.support.docs import ROOT, blocks
from tests.support.jobs import built, check, checked, evaluations, execute, ours_then_dagsters
from tests.support.site import Site

POSITIVE = "rules: [{between: n, min: 0}, {unique: id}]"
DAILY = "partition: {column: at, every: day, start: 2024-01-01}\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path, f"duckdb:///{tmp_path}/warehouse.duckdb")
    monkeypatch.setenv("ASSAY_WAREHOUSE", site.url)
    monkeypatch.setenv("ASSAY_LEDGER", site.ledger_url)
    for gate in ("ingestion", "quality", "freshness"):
        site.tables(gate).mkdir(parents=True)
    return site


def ingestion(site):
    return ingestion_definitions(site.tables("ingestion"))


def quality(site, *assets):
    return quality_definitions(site.tables("quality"), assets)


def good_and_bad(site, gate):
    for table, n in (("good", 1), ("bad", -1)):
        site.table(table=table, **{gate: POSITIVE})
        site.deliver("id,n", f"1,{n}", name=table)


def test_the_repositorys_locations_load_and_own_what_they_check():
    for entry in entries(ROOT):
        defs = entry.load()
        dg.Definitions.validate_loadable(defs)
        specs = {spec.key: spec for asset in defs.assets for spec in asset.specs}
        assert len(specs) >= 5
        assert all(spec.owners for spec in specs.values())
        assert {key.asset_key for asset in defs.assets for key in asset.check_keys} <= specs.keys()
        assert f"/locations/{entry.name}/" in (ROOT / "CODEOWNERS").read_text()


def test_locations_without_tables_load(site):
    for defs in (ingestion(site), quality(site), freshness_definitions(site.tables("freshness"))):
        dg.Definitions.validate_loadable(defs)
        assert not defs.assets


def test_a_blocked_load_holds_up_only_its_own_downstream(site):
    good_and_bad(site, "ingestion")
    below = [dg.asset(name=f"after_{name}", deps=[["raw", name]])(lambda: None) for name in ("good", "bad")]
    result = execute(dg.Definitions.merge(ingestion(site), dg.Definitions(assets=below)))
    assert built(result) == ["after_good", "raw/good"]
    assert checked(result)["raw/bad:between_n"] == "ERROR"
    assert evaluations(result)["raw/good:between_n"].target_materialization_data.run_id == result.run_id


def test_selecting_one_table_runs_only_its_load_and_checks(site):
    good_and_bad(site, "ingestion")
    result = execute(ingestion(site), dg.AssetSelection.assets(["raw", "good"]))
    assert sorted(checked(result)) == ["raw/good:between_n", "raw/good:delivery", "raw/good:unique_id"]
    assert not [name for name in site.names() if "bad" in name]


def test_a_blocked_publication_holds_up_only_its_own_downstream(site):
    good_and_bad(site, "quality")
    execute(ingestion(site))
    result = execute(quality(site, *(sql_asset(f"after_{name}", f"select * from {name}") for name in ("good", "bad"))))
    assert (result.success, built(result)) == (False, ["after_good", "published/good"])
    assert site.ids("analytics.after_good") == [1]


def test_the_documented_downstream_assets(site):
    site.table(table="orders")
    site.deliver("customer,amount", "a,1", "a,2", name="orders")
    site.load("orders")
    names = {"__file__": str(site.tables("quality").parent / "definitions.py")}
    exec(blocks("docs/workspaces.md", "python")[0], names)
    assert built(execute(names["defs"])) == ["order_count", "published/orders", "totals"]
    assert site.rows("analytics.totals") == [("a", 3)]


def test_parents_are_attempted_first(site):
    site.table(quality="rules: [{references: id, to: z.id}]", table="a")
    site.table(table="z")
    for table in "az":
        site.deliver("id", "1", name=table)
    execute(ingestion(site))
    assert built(execute(quality(site), "check_and_publish")) == ["published/a", "published/z"]


def test_the_jobs_with_without_and_of_checks(site):
    site.table(POSITIVE, POSITIVE)
    site.deliver("id,n", "1,1")
    result = execute(ingestion(site), "load_only")
    assert (built(result), checked(result)) == (["raw/t"], {})
    assert checked(execute(ingestion(site), check("raw/t:unique_id"))) == {"raw/t:unique_id": "pass"}
    result = execute(quality(site), "check_and_publish")
    assert (built(result), checked(result)["published/t:delivery"]) == ([], "ERROR")
    result = execute(ingestion(site), "check_raw")
    assert (built(result), len(checked(result))) == ([], 3)
    assert set(checked(execute(quality(site), "check_published")).values()) == {"ERROR"}
    assert site.ids("published.t") is None
    assert built(execute(quality(site), dg.AssetSelection.assets(["published", "t"]).without_checks())) == [
        "published/t"
    ]


def test_an_unreadable_source_gives_every_check_a_result(site):
    site.table(POSITIVE)
    assert list(checked(execute(ingestion(site))).values()) == ["ERROR"] * 3


def test_an_unreachable_warehouse_fails_the_run_without_its_password(site, monkeypatch):
    site.table(POSITIVE)
    monkeypatch.setenv("ASSAY_WAREHOUSE", "postgresql://assay:hunter2@127.0.0.1:1/none")
    with dg.DagsterInstance.ephemeral() as instance:
        result = execute(ingestion(site), instance=instance)
        logs = str(instance.all_logs(result.run_id))
    assert (result.success, site.incidents()) == (False, [("t", "ingestion", "crash")])
    assert "Cannot reach the warehouse" in logs
    assert "hunter2" not in logs


def test_schedules_run_in_their_files_zone(site):
    site.table('schedule: "0 6 * * *"\ntimezone: Asia/Tokyo', table="a")
    site.table(table="b")
    site.rules("quality", 'schedule: "0 7 * * *"\nrules: [{unique: id}]', "sales.orders")
    for defs, zone, chosen in (
        (ingestion(site), "Asia/Tokyo", "asset_selection"),
        (quality(site), "UTC", "asset_check_keys"),
    ):
        (schedule,) = defs.schedules
        assert (schedule.execution_timezone, schedule.default_status) == (zone, dg.DefaultScheduleStatus.RUNNING)
        (request,) = schedule.evaluate_tick(
            dg.build_schedule_context(repository_def=defs.get_repository_def())
        ).run_requests
        assert len(getattr(request, chosen)) == 1
    site.sql("create schema sales; create table sales.orders as select 1 as id")
    assert checked(execute(quality(site), "check_published"))["published/sales/orders:unique_id"] == "pass"


def test_the_sensor_asks_once_for_each_change_and_retries_undone_work(site, monkeypatch):
    site.table(quality=POSITIVE)
    site.deliver("id,n", "1,-1")
    defs = quality(site)
    with dg.DagsterInstance.ephemeral() as instance:
        cursor = None

        def requests():
            nonlocal cursor
            context = dg.build_sensor_context(instance=instance, cursor=cursor, definitions=defs)
            tick = defs.resolve_sensor_def("publish_new_versions").evaluate_tick(context)
            cursor = tick.cursor
            return len(tick.run_requests)

        assert requests() == 0
        site.load()
        assert [requests(), requests()] == [1, 0]
        later = time.time() + 31
        monkeypatch.setattr("assay.dagster.sensor.time", type("Clock", (), {"time": staticmethod(lambda: later)}))
        assert [requests(), requests()] == [1, 0]
        site.publish()
        assert requests() == 0
        site.load()
        assert requests() == 1


def test_the_sensor_lets_a_parent_that_is_being_loaded_arrive(site):
    site.table(quality="rules: [{references: id, to: p.id}]")
    site.table(table="u")
    for table in "tu":
        site.deliver("id", "1", name=table)
        site.load(table)
    defs = quality(site)
    with dg.DagsterInstance.ephemeral() as instance:

        def asked():
            context = dg.build_sensor_context(instance=instance, definitions=defs)
            (request,) = defs.resolve_sensor_def("publish_new_versions").evaluate_tick(context).run_requests
            return sorted(key.path[1] for key in request.asset_selection)

        loading = instance.add_run(dg.DagsterRun("load_and_check", asset_selection={dg.AssetKey(["raw", "p"])}))
        assert asked() == ["u"]
        instance.delete_run(loading.run_id)
        assert asked() == ["t", "u"]


def test_only_partitions_that_pass_are_materialized(site):
    site.table(DAILY + POSITIVE, DAILY)
    site.table(DAILY.replace("day", "hour"), table="u")
    site.deliver("id,at,n", "1,2024-01-01 09:00:00,1", "2,2024-01-02 09:00:00,-1", "3,2024-01-03 09:00:00,1")
    site.deliver("id,at", "1,2024-01-01 09:30:00", name="u")
    defs = ingestion(site)
    assert built(execute(defs, "load_and_check", partition_key="2024-01-01")) == ["raw/t 2024-01-01"]
    span = {"dagster/asset_partition_range_start": "2024-01-02", "dagster/asset_partition_range_end": "2024-01-03"}
    result = execute(defs, "load_and_check", tags=span)
    assert (built(result), checked(result)["raw/t:between_n"]) == (["raw/t 2024-01-03"], "ERROR")
    assert built(execute(defs, "load_and_check__u", partition_key="2024-01-01T09:00Z")) == ["raw/u 2024-01-01T09:00Z"]
    assert built(execute(quality(site))) == ["published/t 2024-01-01", "published/t 2024-01-03", "published/u"]


@pytest.mark.parametrize("subject", ["at", "{modified: file}"])
@pytest.mark.parametrize("hours", [0, 2])
def test_observed_sources_satisfy_dagsters_own_freshness_checks(site, subject, hours):
    site.rules(
        "freshness",
        f"source: {{path: {site.folder}/t.csv}}\nrules: [{{freshness: {subject}, max_age: 1h, name: ours}}]",
    )
    then = time.time() - 3600 * hours
    site.deliver("at", time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(then)))
    os.utime(site.folder / "t.csv", (then, then))
    theirs = dg.build_last_update_freshness_checks(assets=[["freshness", "t"]], lower_bound_delta=timedelta(hours=1))
    defs = dg.Definitions.merge(freshness_definitions(site.tables("freshness")), dg.Definitions(asset_checks=theirs))
    assert ours_then_dagsters(defs, "freshness/t") == [hours == 0] * 2


def test_a_blocked_table_goes_stale_whatever_its_source_says(site):
    site.table(POSITIVE)
    site.rules("freshness", f"source: {{path: {site.folder}/t.csv}}\nrules: [{{freshness: at, max_age: 1h}}]")
    site.deliver("id,n,at", "1,1,2020-01-01 00:00:00")
    site.run()
    site.deliver("id,n,at", f"1,-1,{time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime())}")
    site.run()
    assert checked(execute(freshness_definitions(site.tables("freshness")), "observe")) == {
        "freshness/t:freshness_at": "ERROR"
    }


def test_mistakes_are_refused_as_definitions_load(site):
    with pytest.raises(AssayError, match="published/tt, which has no rule file"):
        quality(site, sql_asset("x", "select * from tt"))
    with pytest.raises(AssayError, match="only published tables"):
        sql_asset("x", "select * from raw.t")
    (site.tables("ingestion") / "t.yaml").write_text("table: t")
    with pytest.raises(AssayError, match=r"t\.yaml, line 1: source"):
        ingestion(site)
    site.rules("freshness")
    with pytest.raises(AssayError, match="needs a `freshness` rule"):
        freshness_definitions(site.tables("freshness"))
