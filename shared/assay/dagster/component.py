"""The check factory as a Dagster Component."""

from typing import Any

import dagster as dg

from assay.dagster.checks import build_checks


class ChecksComponent(dg.Component, dg.Model, dg.Resolvable):
    """Asset checks from rule files and `{name, asset, sql}` entries. Paths start from the component's folder."""

    checks: list[str | dict[str, Any]]
    database: str | None = None
    dialect: str = "duckdb"

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        checks = build_checks(self.checks, database=self.database, dialect=self.dialect, base=context.path)
        return dg.Definitions(asset_checks=checks)
