"""Turns the ledger's points, and the values under check, into one series, and judges those values in it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Any
from zoneinfo import ZoneInfo

from assay.anomalies.detector import Detector, Standing
from assay.anomalies.forecast import Reading
from assay.anomalies.rhythms import HOURLY, Rhythm, rhythm_of
from assay.history import Point
from assay.partitions import Calendar

Past = Callable[[int, str | None], Sequence[Point]]  # the newest so many points, before a partition

_GAPS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "month": timedelta(days=30.4375)}
_RERUN = timedelta(minutes=30)
_MOST_POINTS = 50_000
_LONGEST_STEP = 7


@dataclass(frozen=True)
class Settings:
    deviations: float = 4
    tolerance: float = 0.05
    only_warns: bool = True


@dataclass(frozen=True)
class Verdict:
    unusual: bool = False
    expected: tuple[float, float] | None = None
    note: str | None = None  # why there is no band, or why it does not apply


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e150


def _standing(point: Point) -> Standing | None:
    """None for a point that teaches nothing."""
    if not is_number(point.value):
        return None
    if point.accepted:
        return "accepted"
    if not point.admitted or point.status not in ("pass", "warn"):
        return None
    return "normal" if point.status == "pass" else "warned"


def _same(point: Point, value: float) -> bool:
    return is_number(point.value) and math.isclose(point.value, value, rel_tol=1e-9)


class _Follower:
    """Feeds a detector with recorded points and with new values alike."""

    def __init__(self, rhythm: Rhythm, settings: Settings) -> None:
        self.detector = Detector(rhythm, settings.deviations, settings.tolerance)
        self.only_warns = settings.only_warns
        self.failing = False

    def recall(self, point: Point, step: float, time: datetime) -> None:
        if standing := _standing(point):
            self.detector.observe(Reading(step, time, point.value), standing)
        if is_number(point.value):
            self.failing = point.status == "fail" and not point.accepted

    def judge(self, reading: Reading, *, accepted: bool) -> Verdict:
        band = self.detector.band_for(reading)
        if band is None:
            verdict = Verdict(note=self._too_short())
            if self.failing and not accepted:  # retention must not be a way through the gate
                verdict = Verdict(True, note="the last value failed, and too little good history is left to clear it")
        elif accepted and not band.holds(reading.value):
            verdict = Verdict(False, band.bounds, "this value was accepted")
        else:
            verdict = Verdict(not band.holds(reading.value), band.bounds)
        self.failing = verdict.unusual and not self.only_warns
        if not self.failing:
            self.detector.observe(reading, "accepted" if accepted else "warned" if verdict.unusual else "normal")
        return verdict

    def _too_short(self) -> str:
        rhythm, learnt = self.detector.rhythm, self.detector.learnt
        if learnt < rhythm.fewest and not rhythm.shortest:
            return f"history is too short to judge it ({learnt} of {rhythm.fewest} earlier values)"
        return f"history is too short to judge it (it takes {rhythm.fewest} values, over {rhythm.shortest.days} days)"


def _enough(past: Past, before: str | None, wanted: int, usable: Callable[[Sequence[Point]], int]) -> Sequence[Point]:
    """Reads further back until `wanted` points are usable, so that an incident cannot push the baseline out."""
    limit = wanted + wanted // 4
    while True:
        points = past(limit, before)
        if len(points) < limit or limit >= _MOST_POINTS or usable(points) >= wanted:
            return points
        limit = min(4 * limit, _MOST_POINTS)


def _normal(points: Sequence[Point]) -> int:
    return sum(_standing(point) == "normal" for point in points)


def judge_partitions(
    values: Mapping[str, float], calendar: Calendar, past: Past, settings: Settings
) -> dict[str, Verdict]:
    """Each partition against those before it, whether they are in the ledger or among `values`."""
    if not values:
        return {}
    gap, first, last = _GAPS[calendar.partition.every], min(values), max(values)
    rhythm = rhythm_of(gap)
    spanned = round((calendar.start_of(last) - calendar.start_of(first)) / gap) + 1
    points = [*_enough(past, first, rhythm.lookback, _normal), *past(spanned, f"{last}~")]
    recorded = {point.partition: point for point in points if point.partition and _is_key(point.partition, first)}
    follower, verdicts = _Follower(rhythm, settings), {}
    for key in sorted({*recorded, *values}):
        time, point = calendar.start_of(key).astimezone(calendar.zone), recorded.get(key)
        step = time.timestamp() / gap.total_seconds()
        if key in values:
            accepted = point is not None and point.accepted and _same(point, values[key])
            verdicts[key] = follower.judge(Reading(step, time, values[key]), accepted=accepted)
        elif point is not None:
            follower.recall(point, step, time)
    return verdicts


def _is_key(key: str, model: str) -> bool:
    """Not so for a point from a time when the table was partitioned in another way."""
    return len(key) == len(model)


def _loads(points: Sequence[Point]) -> list[Point]:
    """One point for each load: the last usable one, at the time of the first.

    Points within half an hour are one load if they have one value, or once the series is over a day old.
    """
    usable = sorted(filter(_standing, points), key=lambda point: point.at)
    settled = bool(usable) and usable[-1].at - usable[0].at > timedelta(days=1)
    loads: list[Point] = []
    for point in usable:
        last = loads[-1] if loads else None
        if last and point.at - last.at < _RERUN and (_same(last, point.value) or (settled and not last.accepted)):
            loads[-1] = replace(point, at=last.at, accepted=point.accepted or last.accepted)
        else:
            loads.append(point)
    return loads


def judge_table(
    value: float, now: datetime, version: str | None, zone: ZoneInfo, past: Past, settings: Settings
) -> Verdict:
    """A table without partitions, against its earlier loads."""
    points = sorted(_enough(past, None, HOURLY.lookback, lambda found: _normal(_loads(found))), key=lambda p: p.at)
    looks = [point for point in points if version is not None and point.version == version]
    now = looks[-1].at if looks else max([now, *(point.at for point in points[-1:])])  # a rerun keeps its weekday
    earlier = [point for point in points if point.at <= now and point not in looks]
    tested = Point(now, None, version, value, "pass", True, any(p.accepted and _same(p, value) for p in looks))
    *loads, tested = _loads([*earlier, tested])
    gaps = [after.at - before.at for before, after in pairwise([*loads, tested])]
    gap = max(median(each.total_seconds() for each in gaps[-50:]), 1) if gaps else 1
    follower, step = _Follower(rhythm_of(timedelta(seconds=gap)), settings), 0.0
    for point, until_next in zip(loads, gaps, strict=True):
        follower.recall(point, step, point.at.astimezone(zone))
        step += min(max(until_next.total_seconds() / gap, 1), _LONGEST_STEP)
    judged = [point for point in points if is_number(point.value)]
    follower.failing = bool(judged) and judged[-1].status == "fail" and not judged[-1].accepted
    return follower.judge(Reading(step, tested.at.astimezone(zone), value), accepted=tested.accepted)
