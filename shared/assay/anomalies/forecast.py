"""Simple robust forecasters, each of which keeps the record of its own misses."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import NamedTuple

Season = Callable[[datetime], Hashable]
FEWEST_MISSES = 7  # before a forecaster's record means anything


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


def spread(misses: Sequence[float]) -> float:
    """The standard deviation that these absolute misses suggest, leaving out at least the two largest.

    The 95th percentile sees heavy tails, and the 75th is the steadier of the two. Few misses widen the answer.
    """
    ordered, last = sorted(misses), len(misses) - 3
    body, tail = (ordered[min(last, int(share * len(ordered)))] for share in (0.75, 0.95))
    return max(body / 1.15, tail / 1.96) * (1 + 5 / len(ordered))


class Forecaster:
    def __init__(self, method: Method, memory: int) -> None:
        self.season = method.season
        self._seen: dict[Hashable, deque[tuple[float, float]]] = defaultdict(lambda: deque(maxlen=method.depth))
        self._slopes: deque[float] = deque(maxlen=method.trend_from)
        self._trend = 0.0
        self.misses: dict[bool, deque[float]] = {rooted: deque(maxlen=memory) for rooted in (False, True)}
        self.hours: deque[int] = deque(maxlen=memory)  # of each miss

    def _base(self, time: datetime) -> tuple[float, float] | None:
        seen = self._seen.get(self.season(time))
        if not seen:
            return None
        steps, values = zip(*seen, strict=True)
        return median(steps), median(values)

    def is_ready(self, time: datetime) -> bool:
        return len(self.hours) >= FEWEST_MISSES and self.season(time) in self._seen

    def forecast(self, step: float, time: datetime) -> float:
        base = self._base(time)
        assert base is not None
        return base[1] + self._trend * (step - base[0])

    def learn(self, reading: Reading) -> None:
        if (base := self._base(reading.time)) and (lead := reading.step - base[0]) > 0:
            forecast = base[1] + self._trend * lead
            self.misses[False].append(abs(reading.value - forecast))
            self.misses[True].append(abs(root(reading.value) - root(max(forecast, 0))))
            self.hours.append(reading.time.hour)
            self._slopes.append((reading.value - base[1]) / lead)
            self._trend = median(self._slopes) if len(self._slopes) > 2 else 0.0
        self._seen[self.season(reading.time)].append((reading.step, reading.value))

    def move(self, shift: Shift, before: float) -> None:
        """Restates the values before a step at a new level, which keeps the seasons and the trend."""
        for seen in self._seen.values():
            for index, (step, value) in enumerate(list(seen)):
                seen[index] = (step, shift.of(value) if step < before else value)
        scaled = (
            (self._slopes, shift.factor),
            (self.misses[False], shift.factor),
            (self.misses[True], root(shift.factor)),
        )
        for values, factor in scaled:
            values.extend([values.popleft() * factor for _ in range(len(values))])
        self._trend *= shift.factor

    def replace(self, readings: Sequence[Reading]) -> None:
        """Starts one point of the season afresh."""
        seen = self._seen[self.season(readings[0].time)]
        seen.clear()
        seen.extend((reading.step, reading.value) for reading in readings)
