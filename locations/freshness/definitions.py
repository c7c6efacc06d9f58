"""The freshness location. Each file in tables/ is one table."""

from pathlib import Path

from assay.dagster import freshness_definitions

defs = freshness_definitions(Path(__file__).parent / "tables")
