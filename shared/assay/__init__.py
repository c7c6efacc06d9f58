"""Assay keeps bad data from being published."""
