"""The statistics behind the `anomaly` rule, in plain Python: forecasts, their bands, and which history counts."""
