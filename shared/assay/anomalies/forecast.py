"""Simple robust forecasters, each of which keeps the record of its own misses."""

import math
from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import NamedTuple

Season = Callable[[datetime], Hashable]
_FEWEST_MISSES = 7  # before a forecaster's record means anything
_IGNORED = 3


@dataclass(frozen=True)
class Method:
    """Takes the median of the last `depth` values at the same point of a season, and carries it along the trend."""

    season: Season
    depth: int
    trend_from: int  # how many recent values the trend is read from


class Reading(NamedTuple):
    step: float  # its place on the time axis, in usual gaps
    time: datetime  # local
    value: float


class Shift(NamedTuple):
    """What takes a value from one level to another."""

    factor: float = 1.0
    offset: float = 0.0

    def of(self, value: float) -> float:
        return value * self.factor + self.offset


def root(value: float) -> float:
    """On this scale the noise of counts and shares depends much less on their size."""
    return math.copysign(math.sqrt(abs(value)), value)


class Misses:
    """The sizes of the latest forecast errors. The few largest never count: early history is not judged."""

    def __init__(self, memory: int) -> None:
        self._latest: deque[float] = deque(maxlen=memory)
        self._ordered: list[float] = []

    def __len__(self) -> int:
        return len(self._latest)

    def add(self, miss: float) -> None:
        if len(self._latest) == self._latest.maxlen:
            del self._ordered[bisect_left(self._ordered, self._latest[0])]
        self._latest.append(miss)
        insort(self._ordered, miss)

    def scale(self, factor: float) -> None:
        self._latest = deque((miss * factor for miss in self._latest), maxlen=self._latest.maxlen)
        self._ordered = sorted(self._latest)

    @property
    def mean(self) -> float:
        return sum(self._ordered[:-_IGNORED]) / (len(self) - _IGNORED)

    @property
    def deviation(self) -> float:
        """The 95th percentile sees heavy tails, and the 75th is the steadier of the two. Few misses widen it."""
        size = len(self)
        body, tail = (self._ordered[min(size - _IGNORED - 1, int(share * size))] for share in (0.75, 0.95))
        return max(body / 1.15, tail / 1.96) * (1 + 5 / size)


class Forecaster:
    def __init__(self, method: Method, memory: int, by_hour: bool) -> None:
        self.season = method.season
        self._seen: dict[Hashable, deque[tuple[float, float]]] = defaultdict(lambda: deque(maxlen=method.depth))
        self._slopes: deque[float] = deque(maxlen=method.trend_from)
        self._trend = 0.0
        self._latest: deque[float] = deque(maxlen=method.trend_from)
        # By whether they are on the scale of roots, and by hour of the day or None for all hours.
        self._misses: dict[tuple[bool, int | None], Misses] = defaultdict(lambda: Misses(memory // 24))
        self._misses |= {(rooted, None): Misses(memory) for rooted in (False, True)}
        self._by_hour = by_hour

    def _base(self, time: datetime) -> tuple[float, float] | None:
        seen = self._seen.get(self.season(time))
        if not seen:
            return None
        if len(seen) == 2:  # their median would be half an outlier, so the more ordinary one stands for both
            ordinary = median(self._latest)
            return min(seen, key=lambda each: abs(each[1] - ordinary))
        steps, values = zip(*seen, strict=True)
        return median(steps), median(values)

    def is_ready(self, time: datetime) -> bool:
        return len(self._misses[False, None]) >= _FEWEST_MISSES and self.season(time) in self._seen

    def mean_miss(self, rooted: bool) -> float:
        return self._misses[rooted, None].mean

    def deviation(self, rooted: bool, time: datetime) -> float:
        records = (self._misses.get((rooted, hour)) for hour in (None, time.hour))
        return max(misses.deviation for misses in records if misses and len(misses) >= _FEWEST_MISSES)

    def forecast(self, step: float, time: datetime) -> float:
        base = self._base(time)
        assert base is not None
        return base[1] + self._trend * (step - base[0])

    def learn(self, reading: Reading) -> None:
        if (base := self._base(reading.time)) and (lead := reading.step - base[0]) > 0:
            forecast = base[1] + self._trend * lead
            for hour in (None, reading.time.hour) if self._by_hour else (None,):
                self._misses[False, hour].add(abs(reading.value - forecast))
                self._misses[True, hour].add(abs(root(reading.value) - root(max(forecast, 0))))
            self._slopes.append((reading.value - base[1]) / lead)
            self._trend = median(self._slopes) if len(self._slopes) > 2 else 0.0
        self._seen[self.season(reading.time)].append((reading.step, reading.value))
        self._latest.append(reading.value)

    def move(self, shift: Shift, before: float) -> None:
        """Restates the values before a step at a new level, which keeps the seasons and the trend."""
        for seen in self._seen.values():
            for index, (step, value) in enumerate(list(seen)):
                seen[index] = (step, shift.of(value) if step < before else value)
        for (rooted, _), misses in self._misses.items():
            misses.scale(root(shift.factor) if rooted else shift.factor)
        self._slopes = deque((slope * shift.factor for slope in self._slopes), maxlen=self._slopes.maxlen)
        self._trend *= shift.factor

    def replace(self, readings: Sequence[Reading]) -> None:
        """Starts one point of the season afresh."""
        seen = self._seen[self.season(readings[0].time)]
        seen.clear()
        seen.extend((reading.step, reading.value) for reading in readings)
