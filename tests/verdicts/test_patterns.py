"""Patterns mean on Postgres what RE2 itself says they mean."""

import os
import random

import psycopg
import re2

from assay.sql.regex import check_pattern, translate
from assay.warehouse._postgres_sql import _REGEX
from tests.support.engines import failing

ATOMS = r"""a b K é 😀 1 _ . \d \D \w \W \s \S \. \- \n \x41 \x{e9} \101 [ab] [^a] [a-z] []a] [^]] [\d_] [^\W1] [a\]]
[[:alpha:]] [[:^digit:]] [[:upper:]1] \p{Greek} \pN \Qa.\E \Q\E ^ $ \A \z \b \B { } ] - # (?i) (?s) (?m) (?-i) (?U)"""
REPEATS = ["", "", "", "", "*", "+", "?", "*?", "{2}", "{1,}", "{0,2}", "{0}", "{,2}", "{1,2}?"]
LETTERS = "aabbAkK\u212aé É😀1٣_.-]{\n\x0bλ"
ROUNDS = int(os.environ.get("ASSAY_TEST_ROUNDS", "1"))


def pattern_from(rng, depth=0):
    pieces = []
    for _ in range(rng.randint(1, 3)):
        if depth < 2 and rng.random() < 0.25:
            piece = f"({rng.choice(['', '?:', '?i:', '?s:', '?m:', '?P<n>'])}{pattern_from(rng, depth + 1)})"
        else:
            piece = rng.choice(ATOMS.split())
        pieces.append(piece + rng.choice(REPEATS) + ("|" if rng.random() < 0.1 else ""))
    return "".join(pieces)


def valid_patterns(rng, count):
    while count:
        try:
            yield check_pattern(pattern_from(rng))
            count -= 1
        except ValueError:
            continue


def test_generated_patterns_match_the_values_that_re2_matches(postgres_url):
    rng = random.Random(20)
    values = sorted({"".join(rng.choices(LETTERS, k=rng.randint(0, 3))) for _ in range(400)})
    query = 'select v from unnest(%s::text[]) v where v collate "C" ~ %s'
    with psycopg.connect(postgres_url) as connection:
        for pattern in valid_patterns(rng, 150 * ROUNDS):
            found = {value for (value,) in connection.execute(query, [values, translate(pattern, _REGEX, whole=True)])}
            assert found == set(filter(re2.compile(pattern).fullmatch, values)), pattern


def test_patterns_that_engines_spell_differently(warehouse_engine):
    cases = [
        (r"\w+", "ab_1", "é"),
        (r"a.b", "a😀b", "a\nb"),
        (r"a$\n?", "a", "a\n"),
        (r"\bfox\b.*", "fox trot", "foxtrot"),
        (r"(?i)straße", "STRAßE", "STRASSE"),
        (r"\p{Lu}\p{Ll}+", "Ærø", "ærø"),
        (r"x{300}", "x" * 300, "x" * 299),
        (r"\Q1+1\E", "1+1", "11"),
    ]
    t = {f"c{index}": [good, bad] for index, (_, good, bad) in enumerate(cases)}
    rules = [{"matches": f"c{index}", "pattern": pattern} for index, (pattern, _, _) in enumerate(cases)]
    assert [failing(result) for result in warehouse_engine.check(rules, t=t)] == [[2]] * len(cases)
