"""Ingestion's own check: a batch has rows, keeps the table's columns, and has the keys that a merge needs."""

from collections.abc import Mapping
from dataclasses import replace

from assay.checking.judging import Judgement, judge
from assay.checking.scope import Scope
from assay.checking.values import counted
from assay.columns import match_name
from assay.gates.deciding import Tally
from assay.gates.desk import Desk, delivery
from assay.gates.versions import Records
from assay.partitions import Key
from assay.results import Result
from assay.rules import rule_class
from assay.warehouse import Relation


def _shape_problems(desk: Desk, scope: Scope, stored: Relation | None) -> list[str]:
    if stored is None:
        return []
    declared = desk.file.header.source.types if desk.file.header.source else {}
    arriving, problems = {column.name: column for column in scope.rows.columns}, []
    before = replace(scope, rows=stored)
    for old in stored.columns:
        new = arriving.get(match_name(old.name, arriving) or "")
        if new is not None and (new.type == old.type or match_name(old.name, declared)):
            continue
        if not before.has_values(old):  # there is nothing to lose or retype
            continue
        if new is None:
            problems.append(f"The column '{old.name}' is missing; `assay override` admits the batch without it.")
        else:
            problems.append(
                f"The column '{old.name}' was {old.type} and is now {new.type}; say which in `source.types`."
            )
    return problems


def _key_problems(scope: Scope, kept: Relation) -> list[str]:
    key = list(scope.merge_key)
    entries = [("unique", key), *(("not_null", name) for name in key)] if key else []
    rules = [rule_class(kind).model_validate({kind: columns, "sample": 0}) for kind, columns in entries]
    results = judge(rules, replace(scope, rows=kept, stored=None)).results[None] if rules else []
    return [f"The merge key does not identify a row: {result.message}" for result in results if result.blocks]


def repartitions(desk: Desk, records: Records) -> bool:
    return records.newest is not None and not desk.traits.cuts_like(records.newest)


def check(
    desk: Desk, scope: Scope, stored: Relation | None, records: Records, strays: int,
    judgement: Judgement, tallies: Mapping[Key, Tally],
) -> dict[Key, Result]:  # fmt: skip
    header, table = desk.file.header, desk.file.table
    common = [*_shape_problems(desk, scope, _last_shape(stored, records)), *_key_problems(scope, judgement.kept)]
    newest = records.newest
    if newest and repartitions(desk, records) and (newest.partitioning or newest.load != "replace" or desk.run.window):
        common.append("The partitions or their time zone changed, so this batch would replace all stored rows.")
    results = {}
    for key, tally in tallies.items():
        problems = list(common)
        emptied = not tally.rows and (header.load == "replace" or not tally.quarantined)
        if emptied and not header.allow_empty:
            what = "Every row was set aside" if tally.quarantined else "The delivery has no rows"
            problems.append(f"{what}; `allow_empty: true` permits that.")
        rows = tally.rows + tally.quarantined
        results[key] = delivery(table, "fail" if problems else "pass", " ".join(problems) or None, checked_rows=rows)
    if strays and (last := results[list(results)[-1]]).status == "pass":
        last.status, last.failing_rows = "warn", strays
        last.message = f"The batch also has {outside(desk, strays)}; set aside."
    return results


def outside(desk: Desk, rows: int) -> str:
    partition = desk.traits.partition
    assert partition is not None
    late = f"after {partition.end}" if partition.end else "in the future"
    return f"{counted(rows, 'row')} whose {partition.column} is missing, before {partition.start} or {late}"


def _last_shape(stored: Relation | None, records: Records) -> Relation | None:
    """The stored columns that the last load brought. One that was given up stays stored, and is not missed again."""
    if stored is None or records.newest is None:
        return stored
    return replace(stored, columns=tuple(column for column in stored.columns if column.name in records.newest.columns))
