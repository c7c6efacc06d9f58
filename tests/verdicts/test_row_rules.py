"""Which rows each row rule fails."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

from tests.support.engines import failing

NAN, INF = float("nan"), float("inf")


def rows(results):
    return [failing(result) for result in results]


def test_not_null_fails_null_and_nan_but_not_empty_text_or_zero(engine):
    t = {"word": ["", None, "NaN", "null"], "size": [0.0, 1.5, NAN, None]}
    results = engine.check("- not_null: [word, size]", t=t)
    assert [result.name for result in results] == ["not_null_word", "not_null_size"]
    assert rows(results) == [[2], [3, 4]]


def test_only_not_null_fails_on_a_missing_value(engine):
    rules = """
    - unique: size
    - {in_set: size, values: [1.5]}
    - {not_in_set: size, values: [2, null]}
    - {between: size, min: 1, max: 2}
    - {length: word, min: 2}
    - {matches: word, pattern: ok}
    - {references: size, to: p.size}
    - expression: size < 2
    - sql: select * from t where size > 2
    """
    t = {"word": ["ok", None, None, None], "size": [1.5, NAN, NAN, None]}
    assert rows(engine.check(rules, t=t, p={"size": [1.5]})) == [[]] * 9


def test_unique_counts_every_row_of_a_repeated_key(engine):
    t = {"code": ["a", "b", "a", "A", "a ", None, None, "a"]}
    assert rows(engine.check("- unique: code", t=t)) == [[1, 3, 8]]


def test_unique_skips_an_all_null_key_and_matches_nulls_in_a_partial_one(engine):
    t = {"shop": [None, None, "x", "x", "y", None, None], "till": [None, None, None, None, None, 4, 5]}
    assert rows(engine.check("- unique: [shop, till]", t=t)) == [[3, 4]]


def test_unique_does_not_run_a_keys_parts_together(engine):
    assert rows(engine.check("- unique: [a, b]", t={"a": ["1", "12", "1,"], "b": ["23", "3", "23"]})) == [[]]


def test_sets_ignore_a_null_in_the_list(engine):
    rules = "[{in_set: n, values: [4, null, 5]}, {not_in_set: n, values: [4, null]}]"
    assert rows(engine.check(rules, t={"n": [4, 5, 6, None]})) == [[3], [1]]


def test_set_values_are_read_as_written(engine):
    t = {"code": ["NO", "007", "7", "1.10", "1.1", "true", "on", "d'or", "a\\b", "100%", "no"]}
    rules = r"""[{in_set: code, values: [NO, 007, 1.10, true, on, "d'or", 'a\b', 100%]}]"""
    assert rows(engine.check(rules, t=t)) == [[3, 5, 11]]


def test_set_values_take_the_columns_type(engine):
    t = {"n": [1, 2], "x": [0.1, 0.2], "ok": [True, False], "day": [date(2025, 1, 1), date(2025, 1, 2)]}
    rules = """
    - {in_set: n, values: ["1", 1.5]}
    - {in_set: x, values: [0.1]}
    - {in_set: ok, values: [true]}
    - {in_set: day, values: [2025-01-01]}
    """
    assert rows(engine.check(rules, t=t)) == [[2]] * 4


def test_between_is_inclusive_and_exact(engine):
    t = {
        "big": [2**62, 2**62 + 1, -(2**62), 0],
        "price": pa.array(map(Decimal, ["0.30", "0.31", "0.09", "0.10"]), pa.decimal128(9, 2)),
        "ratio": [0.3, 0.1 + 0.2, -INF, 0.1],
        "small": pa.array([0.3, 0.31, 0.09, 0.1], pa.float32()),
        "whole": [2, 3, 0, 1],
    }
    rules = f"""
    - {{between: big, min: 0, max: {2**62}}}
    - {{between: price, min: 0.1, max: 0.3}}
    - {{between: ratio, min: "0.1", max: "0.3"}}
    - {{between: small, min: 0.1, max: 0.3}}
    - {{between: whole, min: 0.5, max: 2.99999999999999999999}}
    """
    assert rows(engine.check(rules, t=t)) == [[2, 3]] * 5


def test_between_takes_dates_and_timestamps(engine):
    moments = [datetime(2025, 1, 1), datetime(2024, 12, 31, 23, 59, 59, 999999), datetime(2025, 1, 31, 9, 0, 0, 1)]
    t = {
        "day": [date(2025, 1, 31), date(2024, 12, 31), date(2025, 2, 1)],
        "local": moments,
        "instant": [moment.replace(tzinfo=UTC) for moment in moments],
    }
    rules = """
    - {between: day, min: 2025-01-01, max: "2025-01-31"}
    - {between: local, min: 2025-01-01, max: 2025-01-31 09:00}
    - {between: instant, min: 2025-01-01, max: "2025-01-31T10:00+01:00"}
    """
    assert rows(engine.check(rules, t=t)) == [[2, 3]] * 3


def test_length_counts_code_points(engine):
    t = {"word": ["ab", "é😀", "e\u0301", "a", "abc", "", "a  ", "👩\u200d💻"]}
    assert rows(engine.check("[{length: word, min: 2, max: 2}]", t=t)) == [[4, 5, 6, 7, 8]]


def test_a_pattern_must_match_the_whole_value(engine):
    t = {"code": ["A1", "B22", "A1\n", "xA1", "A1x", "A٣", "a1", "none", "nonesuch"]}
    assert rows(engine.check(r"[{matches: code, pattern: '[A-Z]\d+|none'}]", t=t)) == [[3, 4, 5, 6, 7, 9]]


def test_references_find_orphans_whatever_the_parent_holds(engine):
    [result] = engine.check("[{references: k, to: p.k}]", t={"k": [10, 20, None, 30, 10]}, p={"k": [20, None, 20, 30]})
    assert (failing(result), result.checked_rows) == ([1, 5], 5)


def test_references_take_several_columns_and_skip_a_key_with_any_null(engine):
    rules = """
    - {references: [a, b], to: [p.x, p.y]}
    - {references: [a, b], to: {table: p, columns: [x, y]}, name: long_form}
    """
    t, p = {"a": [1, 1, 9, None], "b": ["u", "v", None, "z"]}, {"x": [1, 2], "y": ["u", "v"]}
    assert rows(engine.check(rules, t=t, p=p)) == [[2], [2]]


def test_references_between_integers_and_floats_are_exact(engine):
    t = {"n": [2**53, 2**53 + 1, 1], "x": [1.0, 1.5, INF]}
    rules = "[{references: n, to: p.x}, {references: x, to: p.n}]"
    assert rows(engine.check(rules, t=t, p={"x": [2.0**53, 1.25], "n": [1, 2]})) == [[2, 3], [2, 3]]


def test_a_table_may_refer_to_itself(engine):
    assert rows(engine.check("[{references: boss, to: t.id, where: id > 1}]", t={"boss": [9, 1, 7]})) == [[3]]


def test_an_expression_reports_unknown_rows_apart(engine):
    [result] = engine.check("- expression: paid <= due", t={"paid": [1.0, 5.0, None, NAN], "due": [2, 2, 2, 2]})
    assert (failing(result), result.unknown_rows, result.checked_rows) == ([2], 2, 4)


def test_a_query_fails_the_rows_it_returns(engine):
    rules = "- sql: select t.* from t join p using (k) where t.n > p.most"
    assert rows(engine.check(rules, t={"k": [1, 1, 2], "n": [5, 6, 6]}, p={"k": [1, 2], "most": [5, 9]})) == [[2]]


def test_row_rules_pass_on_no_rows(engine):
    rules = """
    - not_null: n
    - {unique: [n, w], fail_above: 0%}
    - {in_set: w, values: [a]}
    - {between: n, min: 1}
    - {length: w, min: 1}
    - {matches: w, pattern: a}
    - {references: n, to: t.id}
    - expression: n > 0
    - sql: select * from t
    """
    results = engine.check(rules, t="select 1 id, 1 n, 'a' w limit 0")
    assert {(r.status, r.checked_rows, r.failing_rows) for r in results} == {("pass", 0, 0)}
