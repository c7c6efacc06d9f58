"""What holds for all rules: thresholds, `where`, severity, quarantine, names, isolation and sensitive columns."""

import json

import pytest

from tests.support.engines import failing, statuses

TEN = {"n": [None, None, 3, 4, 5, 6, 7, 8, 9, 10]}


def test_thresholds_are_crossed_only_when_exceeded(engine):
    cases = [
        ({}, "fail"),
        ({"fail_above": 2}, "pass"),
        ({"fail_above": 1}, "fail"),
        ({"fail_above": "20%"}, "pass"),
        ({"fail_above": "19.99999999999999999999%"}, "fail"),
        ({"warn_above": 0}, "warn"),
        ({"warn_above": 2}, "pass"),
        ({"warn_above": "10%", "fail_above": 2}, "warn"),
        ({"warn_above": 0, "fail_above": "10%"}, "fail"),
        ({"severity": "warn"}, "warn"),
        ({"fail_above": "40%", "where": "id <= 5"}, "pass"),
        ({"fail_above": "40%", "where": "id <= 4"}, "fail"),
    ]
    rules = [{"not_null": "n", "name": f"r{index}", **keys} for index, (keys, _) in enumerate(cases)]
    assert [result.status for result in engine.check(rules, t=TEN)] == [status for _, status in cases]


def test_one_row_in_many_crosses_a_limit_of_no_percent(store_engine):
    t = "select i id, nullif(i, 31337) n from range(40000) r(i)"
    [result] = store_engine.check("[{not_null: n, fail_above: 0%}]", t=t)
    assert (result.status, failing(result)) == ("fail", [31337])


def test_what_blocks(warehouse_engine):
    cases = [
        ({}, True),
        ({"blocking": False}, False),
        ({"not_null": "nope"}, True),
        ({"not_null": "nope", "blocking": False}, False),
        ({"not_null": "nope", "severity": "warn"}, False),
        ({"not_null": "nope", "warn_above": 0}, False),
        ({"not_null": "nope", "severity": "warn", "quarantine": True}, True),
        ({"quarantine": True}, False),
    ]
    for keys, blocks in cases:
        assert warehouse_engine.check([{"not_null": "n", **keys}], t=TEN)[0].blocks == blocks, keys


def test_where_hides_the_other_rows_from_a_rule(engine):
    rules = """
    - {unique: k, where: live}
    - {not_null: note, where: not live or k = 2}
    - {expression: count(*) over (partition by k) = 1, where: live}
    - {sql: select * from t where k = 1, where: live}
    """
    t = {"k": [1, 1, 1, 2, 2], "live": [True, False, None, True, True], "note": [None, None, None, "a", None]}
    results = engine.check(rules, t=t)
    assert [failing(result) for result in results] == [[4, 5], [2, 5], [4, 5], [1]]
    assert {result.checked_rows for result in results} == {3}


def test_where_shields_a_rule_from_values_it_cannot_read(engine):
    rules = """[{expression: cast(raw as integer) > 5, where: "kind = 'number'"}]"""
    assert failing(engine.check(rules, t={"kind": ["number", "word", "number"], "raw": ["9", "x", "1"]})[0]) == [3]


def test_other_rules_judge_the_rows_that_quarantine_leaves(engine):
    rules = """
    - unique: k
    - {row_count: {max: 2}}
    - {between: n, min: 0, quarantine: true}
    - {not_null: k, quarantine: true, fail_above: 1}
    - {metric: min(n), min: 0}
    """
    results = engine.check(rules, t={"k": [1, 1, None, 2], "n": [5, -5, -1, None]})
    assert statuses(results) == "pass pass warn warn pass"
    assert [failing(results[2]), failing(results[3])] == [[2, 3], [3]]
    assert [result.checked_rows for result in results] == [2, 2, 4, 4, 2]


def test_fail_above_limits_what_may_be_set_aside(engine):
    rules = "[{not_null: n, quarantine: true, fail_above: 10%}, {between: n, min: 0, quarantine: true}]"
    assert statuses(engine.check(rules, t=TEN)) == "fail pass"


def test_a_query_sets_aside_only_whole_rows(warehouse_engine):
    rules = """
    - {sql: select * from t where n is null, quarantine: true}
    - {sql: select id from t, quarantine: true}
    - {row_count: {min: 8, max: 8}}
    """
    assert statuses(warehouse_engine.check(rules, t=TEN)) == "warn error pass"


def test_more_quarantine_rules_than_a_function_takes_arguments(store_engine):
    rules = [{"expression": f"id <> {n}", "quarantine": True, "sample": 0} for n in range(1, 103)]
    results = store_engine.check([*rules, {"row_count": {"min": 1}}], t="from range(1, 106) r(id)", sample=0)
    assert results["row_count"].value == 3


def test_a_sample_is_cut_and_the_count_is_not(warehouse_engine):
    rules = "[{between: id, max: 0}, {between: n, max: 0, sample: 2}, {not_null: n, sample: 0}]"
    results = warehouse_engine.check(rules, t=TEN, sample=None)
    assert [(r.failing_rows, len(r.sample)) for r in results] == [(10, 5), (8, 2), (2, 0)]


def test_columns_with_awkward_names(engine):
    names = ["select", "2nd", "unit price", "Längd", 'say "hi"', "a.b", "50%", "it's", "x;--"]
    results = engine.check([{"not_null": names}, {"unique": names}], t={name: [1, None] for name in names})
    assert [failing(result) for result in results] == [[2]] * len(names) + [[]]


def test_a_name_may_differ_in_case_or_surrounding_space(engine):
    rules = """
    - not_null: total
    - expression: TOTAL > 0 and T."total" < 9
    - sql: select ID from T where Total < 0
    - {references: TOTAL, to: P.N}
    """
    results = engine.check(rules, t={" Total": [None, -1, 1]}, p={"n": [1]})
    assert [failing(result) for result in results] == [[1], [2], [2], [2]]


def test_users_text_stays_text(engine):
    nasty = ["'); drop table t; --", "\\", "\\'", "%s", "$1", "{0}", "a\nb", ":x"]
    assert failing(engine.check([{"in_set": "w", "values": nasty}], t={"w": [*nasty, "'"]})[0]) == [9]


def test_a_cte_hides_a_table_of_its_name(warehouse_engine):
    rules = "- sql: with t as (select * from t where id > 8), p as (select 9 as n) select id from t join p using (n)"
    assert failing(warehouse_engine.check(rules, t=TEN, p={"n": [10]})[0]) == [9]


def test_an_integer_key_meets_text_as_its_digits(engine):
    rules = "[{references: code, to: p.id}, {references: id, to: p.code}]"
    results = engine.check(rules, t={"code": ["1", "oops", "02"]}, p={"code": ["3", "x"]})
    assert [failing(result) for result in results] == [[2, 3], [1, 2]]


BROKEN = [
    {"not_null": "nope"},
    {"between": "w", "min": 1},
    {"in_set": "n", "values": ["one"]},
    {"matches": "x", "pattern": "1"},
    {"references": "n", "to": "nowhere.id"},
    {"references": "x", "to": "t.w"},
    {"expression": "cast(w as integer) > 0"},
    {"expression": "no_such_function(n)"},
    {"expression": "sum(n) > 0"},
    {"metric": "n", "min": 0},
    {"metric": "sum(w)", "min": 0},
    {"metric": "max(w)", "min": 0},
    {"sql": "select nope from t"},
    {"freshness": "w", "max_age": "1d"},
    {"row_count": {"min": 0}, "where": "nope = 1"},
    {"python": "no_such_module:f"},
]


def test_a_rule_that_cannot_run_leaves_the_others_their_verdicts(engine):
    rules = [{"not_null": "n"}, *BROKEN, {"between": "n", "max": 5}, {"metric": "max(n)", "max": 7}]
    first, *broken, late, last = engine.check(rules, t={"n": [None, 7], "w": ["a", "b"], "x": [1.5, 2.5]})
    assert [result.status for result in broken] == ["error"] * len(BROKEN)
    assert all(result.message for result in broken)
    assert (failing(first), failing(late), last.status) == ([1], [2], "pass")


def test_sql_that_gives_several_values_does_not_shift_other_rules_answers(store_engine):
    rules = """
    - expression: columns(*) is not null
    - {metric: "unnest([min(id), max(id)])", min: 5}
    - {between: id, min: 4}
    """
    results = store_engine.check(rules, t=TEN)
    assert statuses(results) == "error error fail"
    assert failing(results[2]) == [1, 2, 3]


def test_rules_that_differ_only_in_case_keep_their_own_answers(store_engine):
    rules = [{"expression": f"cast(doc as json) ->> '{key}' = 'y'"} for key in "aA"]
    assert statuses(store_engine.check(rules, t={"doc": ['{"a": "y", "A": "n"}']})) == "pass fail"


def test_a_file_may_name_another_dialect(store_engine):
    rules = {"dialect": "postgresql", "rules": [{"expression": "id / 2 = 1"}, {"expression": "n::text ~ '^1'"}]}
    results = store_engine.check(rules, t={"n": [10, 21, 12]})
    assert [failing(result) for result in results] == [[1], [2]]


SECRET = "hunter2"


@pytest.mark.parametrize(
    "rules",
    [
        [
            {"unique": "pin"},
            {"not_in_set": "pin", "values": [SECRET]},
            {"matches": "pin", "pattern": "x"},
            {"between": "id", "min": 5},
            {"expression": "cast(pin as integer) > 0"},
            {"metric": "max(pin)", "min": 1},
            {"metric": "sum(cast(pin as integer))", "min": 1},
            {"reconcile": "p", "key": "id"},
            {"python": f"{__name__}:telling"},
            {"python": f"{__name__}:raising"},
            {"python": f"{__name__}:renaming"},
        ],
        [
            {"sql": "select * from t"},
            {"sql": "select upper(pin) as shout, pin as id from t"},
            {"sql": "select t from t"},
            {"sql": "select id from (select pin as id from t) x"},
            {"sql": "with x(id) as (select pin from t) select id from x"},
            {"sql": "select cast(id as text) as id from t union all select pin from t"},
            {"sql": "select id from t as x(other, id)"},
            {"sql": "select * replace (pin as id) from t"},
            {"sql": "select * from (pivot t on pin using count(*))"},
        ],
    ],
    ids=["rules", "queries"],
)
def test_sensitive_values_appear_nowhere(engine, rules):
    results = engine.check({"sensitive": ["PIN"], "rules": rules}, t={"pin": [SECRET] * 2}, p={"pin": ["other"]})
    assert {result.status for result in results} <= {"fail", "error"}
    assert SECRET not in json.dumps([vars(result) for result in results]).lower()
    assert sorted(results[0].sample, key=str) == [{"id": 1, "pin": "***"}, {"id": 2, "pin": "***"}]


def telling(frame):
    return False, frame["pin"][0]


def raising(frame):
    raise ValueError(frame["pin"][0])


def renaming(frame):
    return frame.pivot_table(index="id", columns="pin", aggfunc="size")


def test_a_sensitive_columns_metric_is_hidden_but_its_count_is_not(warehouse_engine):
    rules = {"sensitive": "n", "rules": [{"metric": "max(n)", "max": 5}, {"metric": "count(n)", "max": 5}]}
    hidden, count = warehouse_engine.check(rules, t={"n": [98765]})
    assert (hidden.status, hidden.value, count.value) == ("fail", None, 1)
    assert "98765" not in hidden.message
