"""What is suggested for small tables, and that it holds on the data it came from, however odd."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import assay
from assay.errors import SourceError
from assay.suggest import suggest_for_files
from assay.tablefile import table_file_from

ODD = ["a: b", "# c", "- x", 'q"uote', "it's", "back\\slash", "new\nline", "tab\t", "ü ß", "日本", "null", "Off", "007"]
ODD += [
    "1e3",
    "[x]",
    "{y}",
    "*z",
    "&w",
    "!t",
    "%",
    "a.b",
    "<<",
    "\u2028",
    "\x85x",
    "\ufeffb",
    "😀",
    "select",
    "x" * 2000,
]


@pytest.fixture
def suggest(tmp_path):
    """Suggests for tables given as columns, and checks that nothing fails on them."""

    def suggest(**tables):
        files = {name: tmp_path / f"{name}.parquet" for name in tables}
        for name, columns in tables.items():
            pq.write_table(pa.table(columns), files[name])
        found = suggest_for_files(files)
        for name, suggestion in found.items():
            results = assay.check(files[name], suggestion.file_yaml(), tables=files)
            assert results.passed, str(results)
            parts = [table_file_from(f"table: t\n{suggestion.rules_yaml(part)}") for part in ("ingestion", "quality")]
            assert [rule.name for part in parts for rule in part.rules] == [result.name for result in results]
        return found

    return suggest


def rules(suggestion, kind):
    return [proposal.rule for proposal in suggestion.proposals if kind in proposal.rule and proposal.active]


def test_odd_names_stay_text(suggest):
    columns = {name: [1.5 * row for row in range(30)] for name in ODD}
    file = table_file_from(suggest(t=columns)["t"].file_yaml())
    assert [rule.between for rule in file.rules if rule.kind == "between"] == ODD
    assert len([rule for rule in file.rules if rule.kind == "metric"]) == len(ODD)


def test_odd_values_stay_text(suggest):
    values = {"a": ODD[:13], "b": [*ODD[13:-1], "", " ", "~"]}
    columns = {name: (words * 300)[:300] for name, words in values.items()}
    file = table_file_from(suggest(t=columns)["t"].file_yaml())
    assert {rule.in_set: rule.values for rule in file.rules if rule.kind == "in_set"} == {
        name: sorted(words) for name, words in values.items()
    }


def test_odd_keys_can_be_referred_to(suggest):
    codes = [f"C{number:02}" for number in range(30)]
    found = suggest(parent={'the "code". id': codes}, child={"x: y": codes * 3, "z": [0] * 90})
    assert rules(found["child"], "references")[0]["to"] == {"table": "parent", "columns": ['the "code". id']}


def test_odd_types_and_sizes(suggest):
    samples = [
        [float("nan"), float("inf"), -float("inf"), 1.0],
        [1.7e308, -1.7e308, 5e-324, 0.0],
        [1e-30, 3e-31],
        [1e40, 3e41],
        [-(2**63), 2**63 - 1, 0],
        pa.array([2**64 - 1, 1], pa.uint64()),
        pa.array([0.3, 0.7], pa.float32()),
        [Decimal("99999999999999999999999999999.123456789"), Decimal("-0.000000001")],
        [date(1, 1, 1), date(9999, 12, 31)],
        [datetime(1, 1, 1), datetime(9999, 12, 31), None],
        [b"\0", b"\xff"],
        ["nul\0", "x"],
        [[1], [2, None]],
        [{"a": 1}, {"a": 2}],
        [True, False],
        [None],
        [timedelta(1), timedelta(2)],
        [datetime(2020, 1, 1).time()],
    ]
    columns = {f"c{n}": pa.concat_arrays([pa.array(values)] * 120)[:120] for n, values in enumerate(samples)}
    assert len(rules(suggest(t=columns)["t"], "schema")[0]["schema"]) == len(samples) - 1  # one has no values


@pytest.mark.parametrize("rows", [0, 1])
def test_next_to_no_rows(suggest, rows):
    found = suggest(t={"id": pa.array([1] * rows, pa.int64())})["t"]
    assert found.rows == rows
    assert not rules(found, "unique")


def test_freshness_is_on_for_live_data_only(suggest):
    now = datetime.now(UTC)
    ages = {"live": 0, "old": 400, "future": -30}
    found = suggest(**{t: {"at": [now - timedelta(age, hours=h) for h in range(50)]} for t, age in ages.items()})
    assert [name for name in found if rules(found[name], "freshness")] == ["live"]
    assert "  # - freshness: at\n" in found["old"].rules_yaml("quality")


def test_integers_refer_only_by_name(suggest):
    chance = random.Random(0)
    orders = {"id": list(range(1, 201))} | {
        name: [chance.randint(1, 50) for _ in range(200)] for name in ("customerId", "quantity")
    }
    found = suggest(customers={"id": list(range(1, 51))}, orders=orders)
    assert rules(found["orders"], "references") == [{"references": "customerId", "to": "customers.id"}]
    assert not rules(found["customers"], "references")
    assert [rule["between"] for rule in rules(found["orders"], "between")] == ["quantity"]


def test_a_set_that_looks_open_only_warns(suggest):
    columns = {
        "at": [date(2020, 1, 1) + timedelta(day) for day in range(120)],
        "status": ["open", "paid"] * 60,
        "campaign": [f"c{day // 30}" for day in range(120)],
        "city": ["Oslo"] + ["Rome"] * 119,
        "month": ["Jan", "Feb"] * 60,
    }
    found = {rule["in_set"]: rule.get("severity") for rule in rules(suggest(t=columns)["t"], "in_set")}
    assert found == {"status": None, "campaign": "warn", "city": "warn"}


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ({"order_id": [n // 3 for n in range(60)], "line": [n % 3 for n in range(60)]}, ["order_id", "line"]),
        ({"id": [*range(99), 5], "b": ["x"] * 100}, "id"),
        ({"amount": [n / 7 for n in range(50)] + [0.0], "b": ["x"] * 51}, ["amount", "b"]),
    ],
    ids=["compound", "flawed", "none"],
)
def test_a_double_load_fails_whatever_the_key(suggest, columns, key):
    found = suggest(t=columns)["t"]
    assert rules(found, "unique")[0]["unique"] == key
    assert not assay.check(pa.table({name: values * 2 for name, values in columns.items()}), found.file_yaml())


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,b\n1,NA\n2,DE\n", {}),
        ("a,b\n1,-\nN/A,DE\n", {"null_values": ["N/A"]}),
        ("a,b\n1,03/04/2024\n2,NA\n", {}),
    ],
    ids=["Namibia", "among numbers", "ambiguous without it"],
)
def test_a_word_means_missing_only_where_it_must(tmp_path, text, options):
    (tmp_path / "t.csv").write_text(text)
    assert suggest_for_files({"t": tmp_path / "t.csv"})["t"].source_options == options


def test_an_unreadable_file(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n1,2,3\n")
    with pytest.raises(SourceError, match="line 3"):
        suggest_for_files({"t": tmp_path / "t.csv"})


def test_a_very_wide_table_still_fits_in_a_rule_file(suggest, monkeypatch):
    monkeypatch.setattr("assay.suggest.proving._ROOM", 4000)
    found = suggest(t={f"c{number}": [1.5, 2.5] * 15 for number in range(20)})["t"]
    assert 3500 < len(found.file_yaml()) < 4100
    assert rules(found, "anomaly")
