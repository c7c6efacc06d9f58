"""DataFrames and Arrow tables."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from assay.errors import SourceError
from assay.sources import read_frame

NOON = datetime(2024, 3, 14, 12)


def objects(*values):
    return pd.Series(values, dtype=object)


@pytest.mark.parametrize(
    ("series", "kind", "values"),
    [
        (pd.Series([1.5, np.nan]), "DOUBLE", [1.5, None]),
        (pd.Series([1.5], dtype="float16"), "FLOAT", [1.5]),
        (pd.Series([2**60 + 1, None], dtype="Int64"), "BIGINT", [2**60 + 1, None]),
        (pd.Series([1, None], dtype="int64[pyarrow]"), "BIGINT", [1, None]),
        (pd.Series([True, None], dtype="boolean"), "BOOLEAN", [True, None]),
        (pd.Series(["", None], dtype="string"), "VARCHAR", ["", None]),
        (pd.Series([NOON, pd.NaT]), "TIMESTAMP", [NOON, None]),
        (pd.Series([NOON]).dt.tz_localize("Asia/Tokyo"), "TIMESTAMPTZ", [datetime(2024, 3, 14, 3, tzinfo=UTC)]),
        (pd.Series(["b", None, "a"], dtype="category"), "VARCHAR", ["b", None, "a"]),
        (pd.Series([10, None, 9], dtype="Int64").astype("category"), "BIGINT", [10, None, 9]),
        (pd.Series([1, "a"], dtype="category"), "VARCHAR", ["1", "a"]),
        (objects(None).astype("category"), "VARCHAR", [None]),
        (pd.Series(pd.period_range("2024-03", periods=1, freq="M")), "VARCHAR", ["2024-03"]),
        (pd.Series(pd.arrays.SparseArray([1.0, np.nan])), "DOUBLE", [1.0, None]),
        (objects("a", None, np.nan, pd.NA, pd.NaT), "VARCHAR", ["a", None, None, None, None]),
        (objects(None, np.nan), "VARCHAR", [None, None]),
        (objects(1, np.int32(2), np.nan), "BIGINT", [1, 2, None]),
        (objects(*[1] * 3000, 1.5), "DOUBLE", [1] * 3000 + [1.5]),
        (objects(*[1] * 3000, "x"), "VARCHAR", ["1"] * 3000 + ["x"]),
        (objects(2**53 + 1, 0.5), "DECIMAL(38,1)", [2**53 + 1, Decimal("0.5")]),
        (objects(2**70, Decimal("NaN")), "DECIMAL(38,0)", [2**70, None]),
        (objects(Decimal("0.10"), 2), "DECIMAL(38,2)", [Decimal("0.1"), 2]),
        (objects(True, np.False_, None), "BOOLEAN", [True, False, None]),
        (objects(True, 2), "VARCHAR", ["True", "2"]),
        (objects(NOON.date(), None), "DATE", [date(2024, 3, 14), None]),
        (objects(NOON.date(), pd.Timestamp(NOON)), "TIMESTAMP", [datetime(2024, 3, 14), NOON]),
        (
            objects(NOON.replace(tzinfo=timezone(timedelta(hours=2)))),
            "TIMESTAMPTZ",
            [NOON.replace(hour=10, tzinfo=UTC)],
        ),
        (objects(NOON, NOON.replace(tzinfo=UTC)), "VARCHAR", [str(NOON), f"{NOON}+00:00"]),
        (objects(UUID(int=1)), "VARCHAR", [str(UUID(int=1))]),
        (objects([1], None), "BIGINT[]", [[1], None]),
    ],
)
def test_columns(db, table, series, kind, values):
    read_frame(db, pd.DataFrame({"v": series}), "t")
    assert (table().types["v"], table()["v"]) == (kind, values)


def test_indexes_and_labels(db, table):
    frame = pd.DataFrame({"id": [7, 7], 0: [1, 2], ("sum", "x"): [3, 4]})
    for indexed in (
        frame.set_index("id"),
        frame.set_index("id", drop=False),
        frame.set_index(["id", 0]),
        frame.set_axis([5, 5]),
    ):
        read_frame(db, indexed, "t")
        assert (list(table().types), table().rows) == (["id", "0", "sum_x"], [(7, 1, 3), (7, 2, 4)])


def test_an_arrow_stream_can_be_queried_more_than_once(db, table):
    read_frame(db, pa.table({"a": [1, 2]}).to_reader(), "t")
    assert table().rows == table().rows == [(1,), (2,)]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns named 'a'"),
        (pd.DataFrame({1: [1], "1": [2]}), "two columns named '1'"),
        (pa.table({"a": [1], "A": [2]}), "differ only in case"),
        (pd.DataFrame(), "no columns"),
        (pd.Series([1]), "Series"),
        ([{"a": 1}], "is a list, not a DataFrame"),
    ],
)
def test_refusals(db, data, problem):
    with pytest.raises(SourceError, match=problem):
        read_frame(db, data, "t")
