"""`assay check` and `assay.check`: where data comes from, what is printed, and the exit code."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from xml.etree import ElementTree

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import assay

CSV = "id,amount\n1,5\n2,-3\n3,\n"


def files(*rules, header="source: {path: orders.csv}"):
    return {"orders.csv": CSV, "orders.yaml": f"table: orders\n{header}\nrules: [{', '.join(rules)}]"}


@pytest.mark.parametrize(
    ("rules", "code"),
    [
        (["{unique: id}"], 0),
        (["{not_null: amount, severity: warn}"], 0),
        (["{not_null: amount, quarantine: true}"], 0),
        (["{not_null: amount, blocking: false}"], 1),
        (["{not_null: amount}", "{not_null: nope}"], 2),
    ],
)
def test_exit_codes(run_check, folder, rules, code):
    assert run_check("orders.yaml", files(*rules)).code == code
    assert sorted(path.name for path in folder.iterdir()) == ["orders.csv", "orders.yaml"]


def test_json_has_the_same_keys_for_every_rule(run_check):
    ran = run_check("orders.yaml --format json", files("{between: amount, min: 0}", "{metric: sum(amount), min: 0}"))
    row_rule, metric = ran.results
    assert row_rule == {
        "table": "orders",
        "name": "between_amount",
        "status": "fail",
        "checked_rows": 3,
        "failing_rows": 1,
        "unknown_rows": None,
        "value": None,
        "message": "1 of 3 rows (33.3%) whose amount is below 0.",
        "sample": [{"id": 2, "amount": -3}],
    }
    assert (list(metric), metric["value"], metric["failing_rows"]) == (list(row_rule), 2, None)


def test_text_and_junit_keep_control_characters_out(run_check):
    given = files("{in_set: amount, values: [x]}", "{unique: id}", "{not_null: nope}")
    given["orders.csv"] = "id,amount\n1,<b>\x1b[2J\n"
    text = run_check("orders.yaml", given).out
    assert r"<b>\x1b[2J" in text
    assert "3 rules: 1 pass, 1 fail, 1 error" in text
    suite = ElementTree.fromstring(run_check("orders.yaml --format junit").out)[0]
    assert suite.attrib == {"name": "orders", "tests": "3", "failures": "1", "errors": "1"}
    assert [[child.tag for child in case] for case in suite] == [["failure"], [], ["error"]]


def test_one_bad_rule_file_means_no_results(run_check):
    ran = run_check("orders.yaml bad.yaml --format json", files("{unique: id}") | {"bad.yaml": "table: b\nrulez: []"})
    assert (ran.code, ran.out) == (2, "")
    assert "bad.yaml, line 2: rulez" in ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere.yaml", "nowhere.yaml: cannot be read"),
        ("orders.yaml --data orders=nowhere.csv", "nowhere.csv"),
        ("orders.yaml --data order=orders.csv", "Did you mean 'orders'?"),
        ("orders.yaml --data orders.csv", "--data takes NAME=PATH"),
        ("orders.yaml --now tomorrow", "--now: 'tomorrow' is not an ISO 8601 time"),
        ("orders.yaml --warehouse duckdb:///nowhere.duckdb", "does not exist"),
    ],
)
def test_bad_arguments(run_check, arguments, message):
    ran = run_check(arguments, files("{unique: id}"))
    assert ran.code == 2
    assert message in ran.out + ran.err


def test_a_name_means_its_data_else_the_warehouse_else_its_source(run_check):
    with duckdb.connect("w.duckdb") as connection:
        connection.execute("create table orders as from range(7) r(id)")
    given = files("{row_count: {min: 0}}", "{not_null: id}", header="source: {path: orders.csv, null_values: [gone]}")
    given["other.csv"] = "id\n1\ngone\n"
    warehouse = "--warehouse duckdb:///w.duckdb"
    runs = [run_check(f"orders.yaml --format json {more}", given) for more in ("", warehouse)]
    runs.append(run_check(f"orders.yaml --format json {warehouse} --data orders=other.csv"))
    assert [[ran.results[0]["value"], ran.code] for ran in runs] == [[3, 0], [7, 0], [2, 1]]


def test_a_parent_may_be_in_a_file_while_its_child_is_in_the_warehouse(run_check):
    with duckdb.connect("w.duckdb") as connection:
        connection.execute("create table lines as from range(1, 5) r(id)")
    given = files() | {"lines.yaml": "table: lines\nrules: [{references: id, to: orders.id}]"}
    ran = run_check("lines.yaml --format json --warehouse duckdb:///w.duckdb", given)
    assert ran.results[0]["sample"] == [{"id": 4}]


def test_two_files_of_one_table_share_its_source_and_its_secrets(run_check):
    given = files(header="source: {path: orders.csv}\nsensitive: amount")
    given["quality/orders.yaml"] = "table: orders\nrules: [{between: amount, min: 0}]"
    assert run_check("orders.yaml quality --format json", given).results[0]["sample"] == [{"id": 2, "amount": "***"}]


def test_a_misspelt_sensitive_column_stops_every_rule(run_check):
    ran = run_check(
        "orders.yaml", files("{between: amount, min: 0}", header="source: {path: orders.csv}\nsensitive: amont")
    )
    assert (ran.code, "-3" in ran.out, "Did you mean 'amount'?" in ran.out) == (2, False, True)


def test_what_a_function_prints_stays_out_of_the_json(run_check):
    given = files("{python: 'chatty:look'}") | {"chatty.py": "def look(rows):\n    print('hello')\n    return True\n"}
    ran = run_check("orders.yaml --format json", given)
    assert (ran.results[0]["status"], ran.err) == ("pass", "hello\n")


def test_a_files_age_goes_by_now_and_an_empty_file_is_never_fresh(run_check, folder):
    run_check("orders.yaml", files("{freshness: {modified: file}, max_age: 1h}"))
    written = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
    os.utime("orders.csv", (written, written))
    assert [run_check(f"orders.yaml --now 2025-01-01T{time}Z").code for time in ("01:00", "01:01")] == [0, 1]
    assert run_check("orders.yaml", {"orders.csv": "id,amount\n"}).code == 1


def test_checking_a_file_imports_nothing_heavy(folder):
    for name, text in files("{unique: id}", "{between: amount, min: 0}", "{expression: id > 0}").items():
        (folder / name).write_text(text)
    command = [sys.executable, "-X", "importtime", "-m", "assay", "check", "orders.yaml"]
    ran = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert ran.returncode == 1
    assert imported & {"duckdb", "dagster", "sqlalchemy", "pandas", "psycopg"} == {"duckdb"}


def test_python_takes_a_frame_an_arrow_table_or_a_path(folder):
    (folder / "orders.csv").write_text(CSV)
    (folder / "rules.yaml").write_text("table: orders\nrules: [{not_null: amount}]")
    frame = pd.read_csv("orders.csv")
    for data in (frame, pa.Table.from_pandas(frame), "orders.csv", folder / "orders.csv"):
        for rules in ("rules.yaml", "- not_null: amount", [{"not_null": "amount"}]):
            results = assay.check(data, rules)
            assert (bool(results), results["not_null_amount"].sample) == (False, [{"id": 3, "amount": None}])


def test_python_takes_other_tables():
    results = assay.check(pa.table({"k": [1, 2]}), "- {references: k, to: p.k}", tables={"p": pd.DataFrame({"k": [2]})})
    assert results[0].sample == [{"k": 1}]


@pytest.mark.parametrize(
    ("data", "rules"), [(None, []), ([1], []), ("nowhere.csv", []), (pa.table({"a": [1]}), [{1: 2}]), ("x.csv", 7)]
)
def test_python_raises_one_kind_of_error(data, rules):
    with pytest.raises(assay.AssayError):
        assay.check(data, rules)


def test_a_stray_value_late_in_a_column_of_objects_is_judged():
    frame = pd.DataFrame({"v": [*range(5000), "n/a", None, float("nan"), pd.NA, pd.NaT]})
    rules = r"[{matches: v, pattern: '\d+'}, {not_null: v}, {unique: v}, {between: v, min: 0}]"
    results = assay.check(frame, rules)
    assert [(r.status, r.failing_rows) for r in results] == [("fail", 1), ("fail", 4), ("pass", 0), ("error", None)]


def test_a_named_index_is_checked_and_the_frame_is_left_alone():
    frame = pd.DataFrame({"shop": ["a", "a"], "day": [1, 1], "size": pd.Categorical([5, None], [5, 9])})
    frame = frame.set_index(["shop", "day"])
    before = frame.copy()
    results = assay.check(frame, "[{unique: [shop, day]}, {not_null: size}, {between: size, max: 5}]")
    assert [result.failing_rows for result in results] == [2, 1, 0]
    pd.testing.assert_frame_equal(frame, before)


def test_a_tuple_of_columns_makes_a_rule_for_each():
    results = assay.check(pd.DataFrame({"a": [1], "b": [None]}), [{"not_null": ("a", "b")}])
    assert [result.status for result in results] == ["pass", "fail"]
