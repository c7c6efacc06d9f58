"""Runs a table's rules: quarantine rules first, then the others on the rows that go on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from assay.checking.marking import goes_on, marked
from assay.checking.planner import Planner
from assay.checking.scope import Scope
from assay.columns import match_name
from assay.errors import AssayError, DataError, RuleError, scrub
from assay.partitions import Key
from assay.results import Result
from assay.rules.base import Judge, Rule
from assay.rules.row import RowRule
from assay.warehouse import Relation

Verdicts = dict[Key, list[Result]]


@dataclass
class Judgement:
    results: Verdicts  # in rule order
    kept: Relation  # the rows that go on
    marked: Relation | None  # all rows with their reasons, where any are set aside


def judge(rules: Sequence[Rule], scope: Scope, store: Callable[[Relation], Relation] = lambda rows: rows) -> Judgement:
    """`store` may write the marked rows down, so that they are worked out once."""
    by_name = _on_strays_too(rules, scope)
    sorting = [rule for rule in rules if isinstance(rule, RowRule) and rule.quarantine]
    by_name |= _evaluate([rule for rule in sorting if rule.name not in by_name], scope)
    kept, marks = scope.rows, None
    if active := [rule for rule in sorting if any(result.failing_rows for result in by_name[rule.name].values())]:
        marks = store(marked(scope, active))
        kept = marks.where(goes_on())
    by_name |= _evaluate([rule for rule in rules if rule.name not in by_name], replace(scope, rows=kept))
    return Judgement({key: [by_name[rule.name][key] for rule in rules] for key in scope.keys}, kept, marks)


def _on_strays_too(rules: Sequence[Rule], scope: Scope) -> dict[str, dict[Key, Result]]:
    """A rule on the partition column must see the rows that it keeps out of every partition, or it could not fail."""
    if scope.with_strays is None or scope.calendar is None:
        return {}
    column = [scope.calendar.partition.column]
    guards = [r for r in rules if r.kind in ("not_null", "between") and match_name(r.subject()[0], column)]
    batch = replace(scope, rows=scope.with_strays, calendar=None, keys=(None,), stored=None)
    found = {name: replace(results[None], of_whole_table=True) for name, results in _evaluate(guards, batch).items()}
    return {name: dict.fromkeys(scope.keys, result) for name, result in found.items()}


def judge_stored(rules: Sequence[Rule], scope: Scope) -> Verdicts:
    """For a table that stays as it is. Nothing can be set aside, so a quarantine rule's rows fail it."""
    by_name = _evaluate([rule.without_quarantine() for rule in rules], scope)
    return {key: [by_name[rule.name][key] for rule in rules] for key in scope.keys}


def _evaluate(rules: Sequence[Rule], scope: Scope) -> dict[str, dict[Key, Result]]:
    planners: dict[Key | bool, Planner] = {}

    def planner_for(rule: Rule, key: Key) -> Planner:
        """Rules that can share their rows share a planner: those of the whole table, all partitions, or one."""
        which: Key | bool = True if rule.judges_whole else False if rule.groups(scope) else key
        if scope.calendar is None and scope.stored is None:
            which = False  # these rows are the whole table
        if which not in planners:
            planners[which] = Planner(
                scope.whole() if which is True else scope if which is False else scope.only([key])
            )
        return planners[which]

    judges: dict[tuple[str, Planner], Judge] = {}
    asked = [(rule, key, planner_for(rule, key)) for rule in rules for key in scope.keys]
    for rule, _, planner in asked:
        if (rule.name, planner) not in judges:
            judges[rule.name, planner] = _isolated(rule, planner)
    results: dict[str, dict[Key, Result]] = {rule.name: {} for rule in rules}
    for rule, key, planner in asked:
        results[rule.name][key] = judges[rule.name, planner](None if rule.judges_whole else key)
    return results


def _isolated(rule: Rule, planner: Planner) -> Judge:
    """A judge that turns a rule's failure to run into its `error` verdict."""
    scope = planner.scope
    planned: Judge | RuleError
    try:
        planned = rule.plan(scope, planner)
    except Exception as error:
        planned = _as_rule_error(error)

    def verdict(key: Key) -> Result:
        try:
            if isinstance(planned, RuleError):
                raise planned
            return planned(key)
        except Exception as raised:
            error = _as_rule_error(raised)
            secret = isinstance(error, DataError) and rule.reads_sensitive(scope)
            hidden = "It failed on a value. The engine's message is hidden, since it may quote a sensitive one."
            return rule.result(scope.table, "error", message=hidden if secret else str(error))

    return verdict


def _as_rule_error(error: Exception) -> RuleError:
    """A lost warehouse or ledger stops all rules. Whatever else a library raises over one rule stops only that one."""
    if isinstance(error, RuleError):
        return error
    if isinstance(error, AssayError):
        raise error
    return DataError(f"This rule could not run: {type(error).__name__}: {scrub(error)}")
