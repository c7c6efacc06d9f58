from tests.support.engines import ENGINES, Frames, engine_fixture

engine = engine_fixture(ENGINES)
# For what is about SQL and not about how a column is held: DataFrames are checked by DuckDB.
warehouse_engine = engine_fixture([kind for kind in ENGINES if not issubclass(kind, Frames)])
