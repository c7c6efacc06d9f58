"""Runs Dagster definitions in this process, and reads what came of it."""

import dagster as dg

SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def execute(defs, what=None, resources=None, **options):
    """`what` is a job's name or a selection; by default, everything."""
    if not isinstance(what, str):
        selection = dg.AssetSelection.all() | dg.AssetSelection.all_asset_checks() if what is None else what
        defs, what = (
            dg.Definitions.merge(defs, dg.Definitions(jobs=[dg.define_asset_job("chosen", selection)])),
            "chosen",
        )
    job = dg.Definitions.merge(defs, dg.Definitions(resources=resources)).resolve_job_def(what)
    return job.execute_in_process(SILENT, raise_on_error=False, **options)


def evaluations(result):
    return {
        f"{each.asset_key.to_user_string()}:{each.check_name}": each for each in result.get_asset_check_evaluations()
    }


def checked(result):
    """Each check that ran: pass, WARN or ERROR."""
    return {name: "pass" if each.passed else each.severity.value for name, each in evaluations(result).items()}


def built(result):
    events = result.get_asset_materialization_events()
    return sorted(f"{e.asset_key.to_user_string()} {e.partition or ''}".strip() for e in events)


def check(name):
    asset, _, rule = name.partition(":")
    return dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey.from_user_string(asset), rule))


def ours_then_dagsters(defs, asset, resources=None):
    """Observes an asset with its own check, then runs Dagster's freshness check, and says whether each passed."""
    theirs = check(f"{asset}:freshness_check")
    with dg.DagsterInstance.ephemeral() as instance:
        runs = [
            execute(defs, what, resources, instance=instance)
            for what in (dg.AssetSelection.assets(asset) - theirs, theirs)
        ]
    return [each.passed for run in runs for each in evaluations(run).values()]
