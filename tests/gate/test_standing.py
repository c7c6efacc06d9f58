"""A gate judges again only the partitions whose verdicts may have changed."""

import os
import random
import shutil
from datetime import date, timedelta

import pytest

from assay.ledger import Ledger
from tests.support.site import Site, outcomes, verdict

DAILY = "partition: {column: at, every: day, start: 2024-01-01}\n"
DAYS = [f"2024-01-0{day}" for day in range(1, 5)]


def judged(attempts):
    return [DAYS.index(each.partition) + 1 for each in attempts if not each.recalled]


def deliver(site, rules):
    site.table(DAILY, f"rules: [{rules}]")
    site.deliver("id,at", *(f"{id},{day}" for id, day in enumerate(DAYS, 1)))
    site.run()


def test_an_unchanged_partition_is_reported_and_not_judged(site):
    deliver(site, "{between: id, min: 2, severity: warn}, {row_count: {min: 4}, scope: table}")
    attempts = site.publish()
    assert judged(attempts) == [4]
    assert outcomes(attempts) == dict.fromkeys(DAYS, "published")
    assert (verdict(attempts[:1], "between_id").failing_rows, verdict(attempts[:1], "between_id").sample[0]["id"]) == (
        1,
        1,
    )
    (site.folder / "ledger.sqlite").unlink()
    assert judged(site.publish()) == [1, 2, 3, 4]


def test_a_rule_that_reads_the_clock_judges_them_all(site):
    deliver(site, "expression: '\"at\" < current_date'")
    assert judged(site.publish()) == [1, 2, 3, 4]


@pytest.mark.parametrize("rule", ["references: id, to", "row_count: {min: 0}, group_by: id, expect_groups"])
def test_so_does_one_that_filters_another_table_by_the_clock(site, rule):
    site.table(table="p")
    site.deliver("id,since", *(f"{id},2024-01-01" for id in range(1, 5)), name="p")
    site.run("p")
    deliver(site, f"{{{rule}: {{table: p, columns: id, where: since < current_date}}}}")
    assert judged(site.publish()) == [1, 2, 3, 4]


def test_a_parent_that_loses_a_key_fails_only_its_children(site):
    def parent(*ids):
        site.deliver("id", *map(str, ids), name="p")
        site.run("p")

    site.table(table="p")
    parent(1, 2, 3, 4)
    deliver(site, "{references: id, to: p.id}")
    parent(1, 3, 4, 5)
    assert outcomes(site.publish(only_pending=True)) == {DAYS[1]: "blocked", DAYS[3]: "published"}
    assert site.pending() == []
    parent(2, 3, 4)
    attempts = site.publish()
    assert judged(attempts) == [1, 2, 4]
    assert list(outcomes(attempts).values()) == ["blocked", "published", "published", "published"]
    site.sql("update published.p set id = 9 where id = 3")
    assert outcomes(site.publish())[DAYS[2]] == "blocked"


def deliver_long_ago(site, *rows, name="t"):
    """Only a file that has been left alone for a while is known by its size and time."""
    site.deliver(*rows, name=name)
    os.utime(site.folder / f"{name}.csv", (0, 0))


def load_with(site, rules):
    site.table(f"{DAILY}rules: [{rules}]")
    deliver_long_ago(site, "id,at", *(f"{id},{day}" for id, day in enumerate(DAYS, 1)))
    return site.load()


def test_ingestion_reports_the_partitions_of_unchanged_files_and_judges_the_last(site):
    load_with(site, "{between: id, min: 2, severity: warn}, {row_count: {min: 4}, scope: table}")
    for _ in range(2):
        attempts = site.load()
        assert (judged(attempts), outcomes(attempts)) == ([4], dict.fromkeys(DAYS, "loaded"))
        assert verdict(attempts[:1], "between_id").failing_rows == 1
    site.table(f"{DAILY}rules: [{{between: id, min: 2}}]")
    assert list(outcomes(site.load()).values())[:2] == ["blocked", "loaded"]


@pytest.mark.parametrize(
    "rule",
    [
        "{expression: '\"at\" < current_date'}",
        "{unique: id, scope: table}",
        "{references: id, to: t.id, quarantine: true}",
    ],
)
def test_ingestion_judges_them_all_where_a_verdict_rests_on_more_than_the_partition(site, rule):
    load_with(site, rule)
    assert judged(site.load()) == [1, 2, 3, 4]


def test_so_it_does_after_a_load_without_rules_or_an_edit(site):
    load_with(site, "{between: id, min: 1}")
    site.load(selected=[])
    assert judged(site.load())[:4] == [1, 2, 3, 4]
    site.sql("update raw.t set id = 0 where id = 1")
    assert judged(site.load())[:4] == [1, 2, 3, 4]
    assert site.ids("raw.t") == [1, 2, 3, 4]


def test_a_parent_that_changes_sorts_the_rows_of_unchanged_files_anew(site):
    def parent(*ids):
        site.deliver("id", *map(str, ids), name="p")
        site.load("p")

    site.table(table="p")
    parent(1, 3, 4)
    site.table(f"{DAILY}allow_empty: true\nrules: [{{references: id, to: p.id, quarantine: true}}]")
    deliver_long_ago(site, "id,at", *(f"{id},{day}" for id, day in enumerate(DAYS, 1)))
    site.load()
    assert (judged(site.load()), site.ids("raw.t")) == ([4], [1, 3, 4])
    parent(2, 3, 4)
    assert (judged(site.load()), site.ids("raw.t")) == ([1, 2, 4], [2, 3, 4])
    assert (judged(site.load()), site.ids("assay_raw.quarantine_t")) == ([4], [1])


@pytest.fixture(params=["ingestion", "quality"])
def gate(request, tmp_path):
    return AtGate(Site(tmp_path, f"duckdb:///{tmp_path}/w.duckdb"), request.param)


class AtGate:
    """A daily table with its rules at one gate, and a parent."""

    def __init__(self, site, name):
        self.site, self.name = site, name

    def define(self, rule):
        rules = f"rules: [{rule}]"
        self.site.table(*((DAILY + rules, "") if self.name == "ingestion" else (DAILY, rules)))
        self.deliver(*(f"{id},{day}" for id, day in enumerate(DAYS, 1)))

    def deliver(self, *rows):
        deliver_long_ago(self.site, "id,at", *rows)

    def parent(self, *ids):
        self.site.table(table="p")
        self.site.deliver("id", *map(str, ids), name="p")
        self.site.run("p")

    def run(self):
        loaded = self.site.load()
        return loaded if self.name == "ingestion" else self.site.publish()


KNOWN = "name: known, expression: id in (select id from p), scope: table"


def test_a_whole_table_that_recovers_ends_the_incidents_of_all_partitions(gate):
    gate.parent(2, 3, 4)
    gate.define(f"{{{KNOWN}, blocking: false}}")
    gate.run()
    gate.parent(1, 2, 3, 4)
    assert (judged(gate.run()), gate.site.incidents()) == ([1, 2, 3, 4], [])
    assert judged(gate.run()) == [4]


def test_a_whole_table_that_fails_blocks_all_partitions_and_one_override_admits_them(gate):
    gate.parent(1, 2, 3, 4)
    gate.define(f"{{{KNOWN}}}")
    gate.run()
    gate.parent(2, 3, 4)
    assert outcomes(gate.run()) == dict.fromkeys(DAYS, "blocked")
    gate.site.override("known", partition="all")
    assert not any(each.blockers for each in gate.run())


def test_groups_that_a_table_expects_of_itself_are_those_of_all_partitions(gate):
    gate.define("{row_count: {min: 1}, group_by: id, expect_groups: t.id}")
    gate.deliver(*(f"1,{day}" for day in DAYS))
    gate.run()
    gate.deliver(*(f"1,{day}" for day in DAYS), f"2,{DAYS[3]}")
    assert list(outcomes(gate.run()).values())[:3] == ["blocked"] * 3


def test_an_anomaly_is_judged_again_once_it_is_accepted_or_its_past_changes(gate):
    days = [str(date(2024, 1, 1) + timedelta(days=n)) for n in range(40)]
    values = [1000 if n == 35 else 100 + n % 3 for n in range(40)]

    def run():
        attempts = gate.run()
        warned = [days.index(each.partition) for each in attempts if verdict([each], "a").status != "pass"]
        return warned, days.index(next(each.partition for each in attempts if not each.recalled))

    gate.define("{anomaly: sum(id), name: a}")
    gate.deliver(*map("{},{}".format, values, days))
    assert (run(), run()) == (([35], 0), ([35], 39))
    with Ledger(gate.site.ledger_url) as ledger:
        ledger.accept("t", "a", "ada", "a sale")
    assert (run(), run()) == (([], 35), ([], 39))
    values[30:35] = [10] * 5
    gate.deliver(*map("{},{}".format, values, days))
    if gate.name == "quality":
        gate.site.load()
        gate.site.publish(only_pending=True)
        assert run()[1] == 35


def test_nothing_is_recalled_from_a_ledger_that_has_missed_a_run(gate):
    ledger, backup = gate.site.folder / "ledger.sqlite", gate.site.folder / "backup"
    gate.parent(1, 2, 3, 4)
    gate.define("{references: id, to: p.id, severity: warn}")
    gate.run()
    shutil.copy(ledger, backup)
    gate.parent(2, 3, 4)
    gate.run()
    shutil.copy(backup, ledger)
    assert verdict(gate.run()[:1], "references_id").status == "warn"


@pytest.mark.parametrize("partition", ["", DAILY], ids=["whole", "daily"])
def test_a_quarantined_row_that_was_edited_by_hand_is_not_taken_for_the_files(site, partition, monkeypatch):
    site.table(f"{partition}allow_empty: true\nrules: [{{between: id, min: 2, quarantine: true}}]")
    deliver_long_ago(site, "id,at", *(f"{id},{day}" for id, day in enumerate(DAYS, 1)))
    site.load()
    with monkeypatch.context() as patch:
        patch.delattr("assay.inputs.arrivals.Source.stage")
        site.load()
    site.sql("update assay_raw.quarantine_t set id = 7")
    site.table(f"{partition}allow_empty: true")
    site.load()
    assert site.ids("raw.t") == [1, 2, 3, 4]


def test_files_whose_columns_have_moved_are_not_read_or_written_again(site, monkeypatch):
    site.table(f"{DAILY}allow_empty: true\nrules: [{{between: id, max: 3, quarantine: true}}]")
    deliver_long_ago(site, "id,at", f"1,{DAYS[0]}")
    site.load()
    deliver_long_ago(site, "at,id", *(f"{day},{id}" for id, day in enumerate(DAYS, 1)))
    site.load()
    monkeypatch.delattr("assay.inputs.arrivals.Source.stage")
    assert not any(each.changed for each in site.load())
    assert (site.ids("raw.t"), site.ids("assay_raw.quarantine_t")) == ([1, 2, 3], [4])


def test_a_file_that_has_dropped_a_partition_goes_on_warning_of_it(site):
    load_with(site, "")
    deliver_long_ago(site, "id,at", f"1,{DAYS[0]}", f"3,{DAYS[2]}")
    assert [verdict(site.load(), "delivery").status for _ in range(2)] == ["warn", "warn"]


RULES = [
    "{between: id, max: 7, quarantine: true}",
    "{between: id, min: 2, severity: warn, name: low}",
    "{references: id, to: p.id, quarantine: true}",
    "{references: id, to: p.id, name: known}",
    "{references: id, to: p.id, name: liked, severity: warn}",
    "{row_count: {min: 6}, scope: table}",
]


@pytest.mark.parametrize("seed", range(4))
def test_unchanged_files_fare_as_if_they_were_read_again(tmp_path, seed):
    """The second site's file is always too new to be known by its time."""
    chance, sites = random.Random(seed), []
    for name in ("known", "read"):
        (tmp_path / name).mkdir()
        sites.append(Site(tmp_path / name, f"duckdb:///{tmp_path / name}/w.duckdb"))
        sites[-1].table(table="p")
    rows = [f"{chance.randint(1, 9)},{day}" for day in DAYS for _ in range(2)]
    rule_sets = [chance.sample(RULES, 3) for _ in range(2)]
    parents = [range(1, 10), *(chance.sample(range(1, 10), chance.choice([7, 8, 9])) for _ in range(4))]
    recalled = 0
    for turn in range(9):
        rules, ids, found = rule_sets[turn // 5], parents[turn // 2], []
        for site, write in zip(sites, (deliver_long_ago, Site.deliver), strict=True):
            site.deliver("id", *map(str, ids), name="p")
            site.load("p")
            site.table(f"{DAILY}allow_empty: true\nrules: [{', '.join(rules)}]")
            if turn == 0 or write is Site.deliver:
                write(site, "id,at", *rows)
            attempts = site.load()
            recalled += any(each.recalled for each in attempts)
            verdicts = [(a.partition, r.name, r.status, r.failing_rows) for a in attempts for r in a.results]
            found.append((verdicts, site.rows("raw.t"), site.ids("assay_raw.quarantine_t") or []))
        assert found[0] == found[1]
    assert recalled


def test_a_rule_that_reads_a_file_judges_them_all(tmp_path):
    site, allowed = Site(tmp_path, f"duckdb:///{tmp_path}/w.duckdb"), tmp_path / "allowed.txt"
    allowed.write_text("id\n1\n2\n3\n4\n")
    load_with(site, f"""{{expression: "id in (select id from read_csv('{allowed}'))"}}""")
    allowed.write_text("id\n2\n3\n4\n")
    assert list(outcomes(site.load()).values()) == ["blocked", "loaded", "loaded", "loaded"]


def test_so_does_another_version_of_assay(site, monkeypatch):
    load_with(site, "{between: id, min: 1}")
    site.publish()
    monkeypatch.setattr("assay.gate.standing.assay_version", lambda: "99.0")
    assert judged(site.load()) == judged(site.publish()) == [1, 2, 3, 4]
