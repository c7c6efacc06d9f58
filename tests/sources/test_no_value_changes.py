"""A value arrives as it was written, or the read is refused by column: whatever its neighbours or the stored type."""

import io
import itertools
import json
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assay.columns import Column
from assay.errors import SourceError
from assay.sources import Source, read_frame, read_source
from tests.sources.saving import parquet, workbook

NANOS = 1_700_000_000_123_456_789
NUMBERS = {
    pa.int8(): [-128, 127],
    pa.int32(): [7, 2**24 + 1],
    pa.int64(): [7, 2**53 + 1, -(2**63), 2**63 - 1],
    pa.uint64(): [7, 2**64 - 1],
    pa.float32(): [0.5, 2.0**100],
    pa.float64(): [0.1, 1 / 3, 1.7976931348623157e308, 5e-324],
    pa.decimal128(5, 2): [Decimal("999.99")],
    pa.decimal128(38, 0): [Decimal(7), Decimal("9" * 38)],
    pa.decimal128(38, 20): [Decimal("0.5"), Decimal("0.12345678901234567891")],
    pa.decimal128(38, 38): [Decimal("0." + "9" * 38)],
    pa.decimal256(76, 38): [Decimal("1.5"), Decimal("12345678901234567.01"), Decimal("0." + "3" * 38), Decimal(10**37)],
}
MOMENTS = {
    pa.timestamp("ms"): [5, 253402300799999],
    pa.timestamp("us"): [NANOS // 1000, 253402300799999999, -62135596800000000],
    pa.timestamp("ns"): [NANOS, 5000, -1],
}
INSTANTS = {pa.timestamp(kind.unit, "UTC"): values for kind, values in MOMENTS.items()}
TIMES = {pa.time32("ms"): [86399999], pa.time64("us"): [86399999999], pa.time64("ns"): [86399999999999, 1000]}
STORED_NUMBERS = [("integer", "BIGINT"), ("float", "DOUBLE"), ("decimal", "DECIMAL(38,9)"), ("decimal", "numeric")]


def arrived(db, tmp_path, path, stored):
    """The column `v` as Arrow has it, or None if it was refused by name."""
    try:
        read_source(db, Source(path=path), tmp_path, "t", stored=[Column("v", *stored)] if stored else [])
        return db.sql("SELECT v FROM t").to_arrow_table()["v"]
    except SourceError as error:
        assert "olumn 'v'" in str(error)
        return None
    finally:
        for (kind,) in db.execute("SELECT table_type FROM information_schema.tables WHERE table_name = 't'").fetchall():
            db.execute(f"DROP {kind.split()[-1]} t")


def exactly(array):
    if pa.types.is_temporal(array.type):
        per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[array.type.unit]
        return [Fraction(tick, per_second) for tick in array.cast(f"int{array.type.bit_width}").to_pylist()]
    return [Fraction(value) for value in array.to_pylist()]


@pytest.mark.parametrize(
    ("family", "stored"),
    [
        (NUMBERS, STORED_NUMBERS),
        (MOMENTS, [("timestamp", "TIMESTAMP")]),
        (INSTANTS, [("timestamptz", "TIMESTAMPTZ")]),
        (TIMES, [("time", "TIME")]),
    ],
    ids=["numbers", "timestamps", "instants", "times"],
)
def test_every_pair_of_types_is_united_exactly_or_refused(db, tmp_path, family, stored):
    chance, united = random.Random(17), 0
    pairs = list(itertools.product(family, repeat=2))
    for pair in pairs * max(1, 25 // len(pairs)):
        arrays = [pa.array([chance.choice(family[kind])], kind) for kind in pair]
        for at, array in enumerate(arrays):
            (tmp_path / f"{at}.parquet").write_bytes(parquet(v=array))
        result = arrived(db, tmp_path, "*.parquet", chance.choice([None, None, *stored]))
        if result is None:
            continue
        united += 1
        for given, value in zip(arrays, exactly(result), strict=True):
            respelt = pa.types.is_floating(given.type) != pa.types.is_floating(result.type)
            shortest = [Fraction(repr(float(value))), Fraction(float(value))] if respelt else []
            assert exactly(given)[0] in (value, *(shortest if pa.decimal256(76, 38) in pair else ())), (pair, given)
    assert united > len(pairs) / 3


TEXTS = [
    *("7", "9007199254740993", "-9223372036854775808", "18446744073709551615", "0.5", "1e-7", "0.30000000000000004"),
    *("99999999999999.99", "12345678901234567.89", "0.12345678901234567891", "123456789.123456789", "1e+309", "1e-309"),
]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_every_pair_of_written_numbers_reads_back_or_is_refused(db, tmp_path, suffix):
    chance, united = random.Random(17), 0
    for pair in chance.sample(list(itertools.product(TEXTS, repeat=2)), 60):
        for at, text in enumerate(pair):
            (tmp_path / f"{at}.{suffix}").write_text(f"k,v\nx,{text}\n" if suffix == "csv" else f'{{"v": {text}}}')
        result = arrived(db, tmp_path, f"*.{suffix}", chance.choice([None, None, *STORED_NUMBERS]))
        if result is not None:
            united += 1
            assert [Decimal(str(value)) for value in result.to_pylist()] == list(map(Decimal, pair))
    assert united > 20


def spelt(db, name="v"):
    return [row[0] for row in db.execute(f"SELECT {name}::VARCHAR FROM t").fetchall()]


def column(*values):
    return "k,v\n" + "".join(f'k,"{value}"\n' for value in values)


def test_floats_as_programs_write_them_stay_floats(read):
    chance = random.Random(17)
    values = [chance.uniform(-1, 1) * 10.0 ** chance.randint(-9, 9) for _ in range(1500)]
    for form in ("{!r}", "{:.17g}", "{:.18e}", "{:.30f}"):
        assert read(column(*map(form.format, values)), stored={"v": "float"})["v"] == values


def test_a_number_past_the_largest_float_is_not_made_infinite(read, refusal):
    assert read(column("1e+308", "0e+300"))["v"] == [1e308, 0]
    assert read(column(*["1"] * 1500, "9e+308"))["v"][-1] == "9e+308"
    assert "line 2, column 'v'" in refusal(column("9e+308"), stored={"v": "float"})


def test_digits_past_a_floats_are_kept_or_dropped_only_on_request(read, refusal):
    content = column(*["0.5"] * 1500, "0.12345678901234567891")
    assert read(content)["v"][-1] == Decimal("0.12345678901234567891")
    message = refusal(content, stored={"v": "float"})
    assert "line 1502, column 'v': '0.12345678901234567891' has more digits than a float holds" in message
    table = read(content, stored={"v": "float"}, types={"v": "float"})
    assert (table["v"][-1], len(table.reading.skipped)) == (0.12345678901234568, 1)


@pytest.mark.parametrize(
    ("kind", "written", "text"),
    [
        ("timestamp", "2024-03-14T10:00:00.123456789", "2024-03-14 10:00:00.123456789"),
        ("timestamp", "14.03.2024 10:00:00,1234567", "2024-03-14 10:00:00.1234567"),
        ("timestamptz", "2024-03-14T10:00:00.123456789+02:00", "2024-03-14 08:00:00.123456789+00"),
        ("timestamptz", "14 Mar 2024 10:00:00.000000001 GMT", "2024-03-14 10:00:00.000000001+00"),
        ("time", "10:00:00.123456789", "10:00:00.123456789"),
    ],
)
def test_nanoseconds_in_text(db, read, refusal, tmp_path, kind, written, text):
    assert "has nanoseconds, which the stored column would lose" in refusal(column(written), stored={"v": kind})
    assert (
        "dropped, as source.types asks"
        in read(stored={"v": kind}, types={"v": kind}, path="data.csv").reading.skipped[0]
    )
    db.execute("SET TimeZone = 'UTC'")
    read_source(db, Source(path="data.csv"), tmp_path, "t")
    assert spelt(db) == [text]
    db.execute("DROP TABLE t")


def test_zeros_past_the_microsecond_need_no_other_type(read):
    table = read(column("2024-03-14T10:00:00.123456000Z"), stored={"v": "timestamptz"})
    assert table["v"] == [datetime(2024, 3, 14, 10, 0, 0, 123456, UTC)]


@pytest.mark.parametrize("cells", [["1.10", "1.1"], ["12E3", "120E2"], [1.1, "1.10"]])
def test_text_cells_are_not_made_floats(read, cells):
    sheet = workbook(S=[["v"], *([cell] for cell in cells)])
    for path, content in (("a.xlsx", sheet), ("a.json", json.dumps([{"v": cell} for cell in cells]))):
        assert read(content, path=path)["v"] == list(map(str, cells))
        stored = read(path=path, stored={"v": "float"})
        assert (stored["v"], len(stored.reading.notes)) == (list(map(float, cells)), 1)


@pytest.mark.parametrize(
    ("cells", "stored"),
    [(["12E3", "4E10"], None), (["12E3", "77"], {"v": "float"}), ([*["1234"] * 1500, "12e3"], None)],
)
def test_codes_that_read_as_exponents_are_warned_of(read, cells, stored):
    table = read(column(*cells), stored=stored)
    assert table["v"] == list(map(float, cells))
    assert ["may hold codes" in note for note in table.reading.notes] == [True]
    assert read(column(*cells), types={"v": "text"})["v"] == cells
    assert read(column(*cells), stored={"v": "text"})["v"] == cells
    assert read(column(*cells), types={"v": "float"}).reading.notes == []


@pytest.mark.parametrize("cells", [["1.5e-3"], ["1E+5", "2E5"], ["1.0E10"], [*["1e3"] * 1500, "1.5"]])
def test_scientific_notation_is_not_taken_for_codes(read, cells):
    table = read(column(*cells))
    assert (table["v"], table.reading.notes) == (list(map(float, cells)), [])


def test_a_json_number_is_no_code(read):
    assert read('{"v": 12E3}', path="a.json").reading.notes == []


def test_text_cells_that_a_number_gives_back_are_numbers(read):
    assert read(workbook(S=[["v"], ["1234.5"], ["7"], [1e-7], [1e20]]))["v"] == [1234.5, 7, 1e-7, 1e20]


def test_no_text_is_taken_for_a_numbers_own_mark(read):
    assert read(json.dumps([{"v": "x\ufdd0y"}, {"v": 1.5}]), path="a.json")["v"] == ["x\ufdd0y", "1.5"]


def test_floats_and_decimals_are_not_united(refusal, tmp_path):
    for at, value in enumerate([1, 1.5, Decimal("1.5")]):
        (tmp_path / f"{at}.parquet").write_bytes(parquet(v=[value]))
    assert "1.parquet but DECIMAL(2,1) in" in refusal(path="*.parquet")


def test_milliseconds_past_the_range_of_microseconds(refusal):
    assert "column 'v': a timestamp lies past" in refusal(parquet(v=pa.array([2**62], pa.timestamp("ms"))))


def test_a_duration_in_a_sheet_keeps_its_fraction(read):
    assert read(workbook(S=[["v"], [timedelta(hours=30, milliseconds=250)]]))["v"] == ["30:00:00.25"]


def test_decimals_of_more_than_38_digits(read, refusal):
    values = [Decimal("12345678901234567.01"), Decimal("-0.000000000000000002"), Decimal(100), None]
    content = parquet(n=pa.array(values, pa.decimal256(76, 38)), k=[1, 2, 3, 4])
    assert read(content).rows == list(zip(values, [1, 2, 3, 4], strict=True))
    assert "row 1, column 'n'" in refusal(content, stored={"n": "float"})
    assert (
        read(parquet(n=pa.array([Decimal("1.5")], pa.decimal256(40, 2))), stored={"n": "float"}).types["n"] == "DOUBLE"
    )
    huge = parquet(n=pa.array([Decimal(10**50 + 1)], pa.decimal256(60, 0)))
    assert "row 1, column 'n'" in refusal(huge)
    assert read(huge, types={"n": "text"})["n"] == [str(10**50 + 1)]
    assert "column 'n': it nests" in refusal(parquet(n=pa.array([values], pa.list_(pa.decimal256(76, 38)))))


def test_the_old_kind_of_parquet_timestamp(read, refusal):
    def old(**columns):
        saved = io.BytesIO()
        pq.write_table(pa.table(columns), saved, use_deprecated_int96_timestamps=True)
        return saved.getvalue()

    precise, distant = pa.array([NANOS], pa.timestamp("ns")), pa.array([datetime(9999, 12, 31)])
    assert read(old(v=precise), types={"v": "text"})["v"] == ["2023-11-14 22:13:20.123456789"]
    assert read(old(v=distant))["v"] == [datetime(9999, 12, 31)]
    assert "column 'b': a timestamp lies outside" in refusal(old(a=precise, b=distant))


def test_durations_of_different_units_are_not_mixed(refusal, tmp_path):
    for unit in ("ms", "ns"):
        (tmp_path / f"{unit}.parquet").write_bytes(parquet(v=pa.array([1500], pa.duration(unit))))
    assert "Column 'v' is a duration in ms" in refusal(path="*.parquet")


def test_a_parquet_file_is_never_said_to_be_none(refusal):
    assert "is a Parquet file that" in refusal(parquet(), path="a.parquet")


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (pd.Series([pd.Timestamp(NANOS), None], dtype=object), ["2023-11-14 22:13:20.123456789", None]),
        (pd.Series([pd.Timestamp(NANOS).to_numpy(), None], dtype=object), ["2023-11-14 22:13:20.123456789", None]),
        (pd.Series([pd.Timedelta(1501)]), ["1501"]),
        (pd.Series([pd.Timedelta(1501)], dtype=object), ["1501"]),
        (pd.Series([pd.Timedelta(2000)]), ["00:00:00.000002"]),
        (pd.Series(pd.arrays.ArrowExtensionArray(pa.array([Decimal(1200)], pa.decimal128(5, -2)))), ["1200"]),
    ],
)
def test_a_frame_keeps_its_last_digits(db, values, texts):
    read_frame(db, pd.DataFrame({"v": values}), "t")
    assert spelt(db) == texts
    db.execute("DROP VIEW t")


def test_bytes_that_are_declared_text_are_decoded(read, refusal):
    options = {"path": "a.parquet", "types": {"name": "text"}}
    content = parquet(name=["Zoë O'Neil\\".encode(), None])
    first = read(content, **options)
    later = read(content, stored={"name": "text"}, conventions=first.reading.conventions, **options)
    assert first["name"] == later["name"] == ["Zoë O'Neil\\", None]
    assert "column 'name': its bytes are not UTF-8" in refusal(parquet(name=[b"a", b"\xff"]), **options)


def test_a_column_that_was_stored_with_escaped_bytes_keeps_them(read):
    table = read(parquet(name=["Zoë".encode()]), path="a.parquet", types={"name": "text"}, stored={"name": "text"})
    assert table["name"] == [r"Zo\xC3\xAB"]
    assert "is read with escapes" in table.reading.notes[0]
