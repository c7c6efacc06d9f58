"""The two gates, ingestion and quality, and the records by which they keep the invariant. No Dagster here."""
