"""The checking core: rules and rows in, verdicts out. It imports neither Dagster nor the ledger."""
