"""Assets downstream of the published tables: their connection, a short way to write one, and when they run."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg
from sqlglot import exp

from assay.checking.binding import bind
from assay.checking.scope import Name, Scope
from assay.dagster import names
from assay.errors import AssayError, RuleError, did_you_mean
from assay.gates import tables
from assay.gates.layout import PUBLISHED
from assay.settings import Settings
from assay.sql import build
from assay.sql.parsing import parse_query, stored_tables, table_parts
from assay.warehouse import Relation, Store, open_store

SCHEMA = "analytics"


class WarehouseResource(dg.ConfigurableResource):
    """The workspace's warehouse. Its URL comes from the environment, so no password is in a run's config."""

    workspace: str

    @property
    def url(self) -> str:
        return Settings(Path(self.workspace)).warehouse_url

    @contextmanager
    def get_connection(self) -> Iterator[Any]:
        """A DuckDB or psycopg connection. A DuckDB file is locked until the block ends."""
        with open_store(self.url) as store:
            yield store.connection


def _rebuild(store: Store, name: str, query: exp.Query, zone: ZoneInfo) -> int:
    def find(table: Name) -> Relation:
        if (rows := store.find(PUBLISHED.name, table[-1])) is None:
            raise RuleError(f"{table[-1]} has not been published yet.")
        return rows

    with store.lock(f"{SCHEMA} schema"):
        store.ensure_schema(SCHEMA)
    with store.lock(f"{SCHEMA}.{name}"), store.snapshot(zone.key, write=True), store.transaction():
        nothing = Relation(build.select([build.number(1)]), ())
        bound = bind(query, "duckdb", Scope(store, "_assay", nothing, zone, datetime.now(UTC), find, lambda _: None))
        assert isinstance(bound, exp.Query)
        tables.put(store, build.table(SCHEMA, name), Relation(bound, store.describe(bound)))
        return store.count(Relation(build.table(SCHEMA, name), ()))


def sql_asset(name: str, sql: str, *, timezone: str = "UTC", **options: Any) -> dg.AssetsDefinition:
    """An asset that writes `analytics.<name>` from a query on published tables, in DuckDB's dialect.

    `options` are those of `dagster.asset`.
    """
    try:
        query, zone = parse_query(sql, "duckdb"), ZoneInfo(timezone)
    except (ValueError, KeyError) as error:
        raise AssayError(f"The asset {name}: {error}") from None
    read = {table_parts(table) for table in stored_tables(query)}
    if others := [".".join(parts) for parts in read if parts[:-1] not in ((), (PUBLISHED.name,))]:
        raise AssayError(f"The asset {name} reads {others[0]}, and may read only published tables.")
    deps = sorted({names.asset_key(PUBLISHED.name, parts[-1:]) for parts in read})

    options.setdefault("group_name", SCHEMA)

    @dg.asset(name=names.slug(name), deps=deps, **options)
    def table(warehouse: WarehouseResource) -> dg.MaterializeResult:
        try:
            with open_store(warehouse.url) as store:
                return dg.MaterializeResult(metadata={"dagster/row_count": _rebuild(store, name, query, zone)})
        except AssayError as error:
            raise dg.Failure(str(error)) from None

    return table


def following(assets: Sequence[dg.AssetsDefinition], known: Collection[dg.AssetKey]) -> list[dg.AssetsDefinition]:
    """The assets, each set to run after a publication that it depends on, unless it has a condition of its own.

    Dagster's `eager()` would overlook late partitions.
    """
    when = dg.AutomationCondition
    ready = when.all_deps_match(~when.missing())
    condition = ((when.any_deps_updated() | (when.missing() & ready).newly_true()) & ready).with_label(
        "after publication"
    )

    def follow(spec: dg.AssetSpec) -> dg.AssetSpec:
        for key in (dep.asset_key for dep in spec.deps):
            if key.path[0] == PUBLISHED.name and key not in known:  # Dagster would load it, and never run it
                hint = did_you_mean(key.to_user_string(), [each.to_user_string() for each in known])
                raise AssayError(
                    f"{spec.key.to_user_string()} depends on {key.to_user_string()}, which has no rule file.{hint}"
                )
        return (
            spec
            if spec.automation_condition or not spec.deps
            else spec.replace_attributes(automation_condition=condition)
        )

    return [dg.map_asset_specs(follow, [asset])[0] for asset in assets]


def sensor() -> dg.SensorDefinition:
    return dg.AutomationConditionSensorDefinition(
        "run_downstream_assets",
        target=dg.AssetSelection.all(),
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=10,
    )
