"""Proposals that follow from one table's profile: its shape, required columns, value sets and timeliness."""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, date, timedelta

from sqlglot import exp

from assay.checking.scope import comparable
from assay.checking.values import counted
from assay.sql import build
from assay.sql.literals import in_zone
from assay.suggest.profile import FEW_ROWS, Facts, Profile
from assay.suggest.suggestion import Proposal

_LARGEST_SET = 20
_LARGEST_SET_BESIDE_A_REFERENCE = 5
_LONGEST_CODE = 40
_CODED = {"status", "state", "type", "kind", "code", "flag", "category", "class"}  # integers that are no amounts
_MOVING = {"year", "quarter", "month", "week", "weekday", "day", "date", "period", "season", "batch", "version"}


def shape(profile: Profile) -> Iterator[Proposal]:
    # A column without values has no type to speak of, and YAML cannot have `<<`, or a very long name, as a key.
    typed = {f.name: f.type for f in profile.columns if f.present and f.name != "<<" and len(f.name) <= 100}
    if typed:
        yield Proposal({"schema": typed, "allow_extra": True}, "The types of the columns that hold values.")
    if profile.rows:
        yield Proposal({"row_count": {"min": 1}}, f"It has {counted(profile.rows, 'row')}.")


def required(profile: Profile) -> Iterator[Proposal]:
    full = [facts for facts in profile.columns if facts.present == profile.rows > 0]
    never = f"Never missing in {counted(profile.rows, 'row')}"
    if names := [facts.name for facts in full if facts.type != "float"]:
        yield Proposal({"not_null": names}, f"{never}.")
    if names := [facts.name for facts in full if facts.type == "float"]:
        rule = {"not_null": names, "warn_above": 0, "fail_above": "1%"}
        yield Proposal(rule, f"{never}, but a measurement may be now and then.")
    for facts in profile.columns:
        if 0 < facts.present < profile.rows and (limits := _missing_limits(100 - 100 * facts.present / profile.rows)):
            missing = profile.rows - facts.present
            evidence = (
                f"Missing in {missing:,} of {counted(profile.rows, 'row')} ({100 * missing / profile.rows:.3g}%)."
            )
            yield Proposal({"not_null": facts.name, **limits}, evidence)


def _missing_limits(percent: float) -> dict[str, str]:
    if percent > 30:
        return {"fail_above": "99%"} if percent <= 95 else {}
    warn, fail = 2 * percent + 2, min(10 * percent + 10, 65 + percent / 2)
    return {"warn_above": f"{math.ceil(warn)}%", "fail_above": f"{math.ceil(fail)}%"}


def _may_be_coded(facts: Facts, largest: int) -> bool:
    if not facts.distinct or facts.distinct > largest or facts.present < max(FEW_ROWS, 5 * facts.distinct):
        return False
    if facts.type == "integer":
        return facts.words[-1] in _CODED
    return facts.type == "text" and (facts.high or 0) <= _LONGEST_CODE and facts.words[-1] not in _MOVING


def _keeps_growing(firsts: Sequence[date | None], clock: Facts | None) -> bool:
    """Whether a third of the values first came in the later half of the time that the table covers."""
    if clock is None or clock.low == clock.high:
        return False
    middle = clock.low + (clock.high - clock.low) / 2
    return 3 * sum(first is not None and first > middle for first in firsts) >= len(firsts)


def value_set(profile: Profile, facts: Facts, referring: Collection[str]) -> Proposal | None:
    largest = _LARGEST_SET_BESIDE_A_REFERENCE if facts.name in referring else _LARGEST_SET
    if not profile.scope.shows(facts.name) or not _may_be_coded(facts, largest):
        return None
    value, clock = comparable(facts.column), profile.clock
    first = exp.Min(this=build.column(clock.name)) if clock else exp.null()
    source = profile.source(facts, clock or facts)
    found = profile.fetch(build.select([value, build.count_rows(), first], source, build.is_set(value), group=[value]))
    values, counts, firsts = zip(*sorted(found), strict=True)
    rule = {"in_set": facts.name, "values": list(values)}
    seen = f"{counted(len(values), 'value')} in {counted(facts.present, 'row')}"
    if len(values) == 1 or min(counts) == 1 or _keeps_growing(firsts, clock):
        return Proposal(rule | {"severity": "warn"}, f"{seen}; there may well be more, so this warns.")
    return Proposal(rule, f"{seen}; the rarest is in {min(counts):,}.")


def freshness(profile: Profile) -> Iterator[Proposal]:
    clock, scope = profile.clock, profile.scope
    if clock is None or not 1 < clock.low.year <= clock.high.year < 9999:
        return
    gap = (clock.high - clock.low) / max((clock.distinct or 1) - 1, 1)
    days = max(3, math.ceil(2 * gap / timedelta(days=1)))  # three days see a feed through a weekend
    age = scope.now - in_zone(clock.high, scope.zone).astimezone(UTC)
    rule = {"freshness": clock.name, "max_age": f"{days}d", "severity": "warn"}
    newest = f"The newest value is of {clock.high:%Y-%m-%d}"
    if timedelta() <= age <= timedelta(days=days):
        yield Proposal(rule, f"{newest}. Set the age that you have been promised.", "quality")
    else:
        yield Proposal(rule, f"{newest}, so this is left off. Turn it on for a live feed.", "quality", active=False)


def volume(profile: Profile) -> Proposal:
    evidence = f"It has {counted(profile.rows, 'row')} now. Warns of an unusual count, once it has some history."
    return Proposal({"anomaly": "count(*)", "name": "usual_row_count"}, evidence, "quality")
