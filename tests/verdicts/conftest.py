from tests.support.engines import ENGINES, DuckDB, Frames, Postgres, engine_fixture

engine = engine_fixture(ENGINES)
# For what is about SQL and not about how a column is held: DataFrames are checked by DuckDB.
warehouse_engine = engine_fixture([kind for kind in ENGINES if not issubclass(kind, Frames)])
# The engines that Assay loads and publishes in.
store_engine = engine_fixture([DuckDB, Postgres])
