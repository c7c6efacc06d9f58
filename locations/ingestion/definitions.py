"""The ingestion location. Each file in tables/ is one table."""

from pathlib import Path

from assay.dagster import ingestion_definitions

defs = ingestion_definitions(Path(__file__).parent / "tables")
