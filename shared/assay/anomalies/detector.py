"""Follows one series in time order: says what it expects next, and decides what each value teaches it.

Its memory is finite, so replaying the last `lookback` values gives the verdict that the whole series would.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import median
from typing import Literal

from assay.anomalies.forecast import Forecaster, Reading, Shift, root
from assay.anomalies.rhythms import Rhythm

# `warned` went through with a warning, and `accepted` is someone's word. Failed and blocked values are never shown.
Standing = Literal["normal", "warned", "accepted"]

_SEASONS_TO_SHIFT = 3  # warnings in a row, at one point of the season, that make a new level there
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Band:
    centre: float
    reach: float  # on the scale of square roots, if `rooted`
    rooted: bool
    tolerance: float

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.centre - self.reach, self.centre + self.reach
        if self.rooted:
            low, high = max(root(self.centre) - self.reach, 0) ** 2, (root(self.centre) + self.reach) ** 2
        slack = abs(self.centre) * max(self.tolerance, _ROUNDING)
        low, high = min(low, self.centre - slack), max(high, self.centre + slack)
        return max(low, 0.0) if self.rooted else low, high

    def holds(self, value: float) -> bool:
        low, high = self.bounds
        return low <= value <= high

    def around(self, centre: float) -> "Band":
        return replace(self, centre=centre, rooted=self.rooted and centre >= 0)

    def shift_to(self, value: float) -> Shift:
        if self.rooted and self.centre > 0 and value >= 0:
            return Shift(factor=value / self.centre)
        return Shift(offset=value - self.centre)

    def moved(self, shift: Shift) -> "Band":
        scale = root(shift.factor) if self.rooted else shift.factor
        return replace(self.around(shift.of(self.centre)), reach=self.reach * scale)


class Detector:
    def __init__(self, rhythm: Rhythm, deviations: float, tolerance: float) -> None:
        self.rhythm, self.deviations, self.tolerance = rhythm, deviations, tolerance
        self.learnt = 0
        self._first: datetime | None = None
        self._last_step = 0.0
        self._since_negative = rhythm.memory
        self._forget()

    def _forget(self) -> None:
        rhythm = self.rhythm
        self._forecasters = [Forecaster(method, rhythm.memory, rhythm.by_hour) for method in rhythm.methods]
        self._seasonal_until = 0  # so many values learnt
        # Each value, with the band that it missed if it warned.
        self._recent: deque[tuple[Reading, Band | None]] = deque(maxlen=4 * self.rhythm.shift[1])
        self._warned_at: dict[Hashable, list[Reading]] = defaultdict(list)  # by point of the season
        self._accepted_at: dict[Hashable, Reading] = {}
        self._offer: tuple[Reading, Shift] | None = None  # an accepted level that no later value has yet confirmed

    def band_for(self, reading: Reading) -> Band | None:
        """The band that holds the value, else the nearest one; None while history is too short."""
        usual = self._usual(reading)
        if usual is None or usual.holds(reading.value):
            return usual
        bands = [band for band in (usual, self._offered(usual), self._offered_here(reading, usual)) if band]
        return min(bands, key=lambda band: (not band.holds(reading.value), abs(band.centre - reading.value)))

    def observe(self, reading: Reading, standing: Standing) -> None:
        is_routine = standing == "normal" and not self._offer and not self._accepted_at
        usual = None if is_routine else self._usual(reading)
        if standing == "warned":
            if usual:
                self._warned(reading, usual)
        elif usual and standing == "accepted" and not self._expected(reading):
            self._offer = reading, usual.shift_to(reading.value)
            self._accepted_at[self._point(reading)] = reading
        else:
            if usual:
                self._follow_offers(reading, usual)
            self._learn(reading)
            self._recent.append((reading, None))

    def _expected(self, reading: Reading) -> bool:
        band = self.band_for(reading)
        return band is not None and band.holds(reading.value)

    def _point(self, reading: Reading) -> Hashable:
        return self._forecasters[-1].season(reading.time)

    def _usual(self, reading: Reading) -> Band | None:
        """From the forecaster that has lately missed least."""
        rhythm, rooted = self.rhythm, self._since_negative >= self.rhythm.memory
        if self._first is None or self.learnt < rhythm.fewest or reading.time - self._first < rhythm.shortest:
            return None
        ready = [each for each in self._forecasters if each.is_ready(reading.time)]
        if not ready:
            return None
        best = ready[-1] if self.learnt < self._seasonal_until else min(ready, key=lambda each: each.mean_miss(rooted))
        noise = best.deviation(rooted, reading.time)
        # A trend is not followed far past the last good value, or the band would drift onto a bad one.
        centre = best.forecast(min(reading.step, self._last_step + rhythm.shift[1]), reading.time)
        return Band(max(centre, 0.0) if rooted else centre, self.deviations * noise, rooted, self.tolerance)

    def _learn(self, reading: Reading) -> None:
        for forecaster in self._forecasters:
            forecaster.learn(reading)
        self.learnt += 1
        self._first, self._last_step = self._first or reading.time, max(self._last_step, reading.step)
        self._since_negative = 0 if reading.value < 0 else self._since_negative + 1
        self._warned_at.pop(self._point(reading), None)

    def _offered(self, usual: Band) -> Band | None:
        return self._offer and usual.moved(self._offer[1])

    def _offered_here(self, reading: Reading, usual: Band) -> Band | None:
        accepted = self._accepted_at.get(self._point(reading)) if self.rhythm.seasonal else None
        return accepted and usual.around(accepted.value)

    def _follow_offers(self, reading: Reading, usual: Band) -> None:
        """An accepted value may be a new level, a new level for its weekday, or a one-off. What follows tells."""
        offered, here = self._offered(usual), self._offered_here(reading, usual)
        accepted = self._accepted_at.pop(self._point(reading), None)
        as_offered = offered is not None and offered.holds(reading.value)
        if usual.holds(reading.value):
            self._offer = self._offer if as_offered else None
        elif self._offer and as_offered:
            self._move(self._offer[1], [self._offer[0]])
        elif accepted and here and here.holds(reading.value):
            self._move_point([accepted])

    def _move(self, shift: Shift, readings: Sequence[Reading]) -> None:
        for forecaster in self._forecasters:
            forecaster.move(shift, before=readings[0].step)
        for reading in readings:
            if reading.step > self._last_step:
                self._learn(reading)
        self._offer = None
        self._recent.clear()
        self._warned_at.clear()
        self._accepted_at.clear()

    def _move_point(self, readings: Sequence[Reading]) -> None:
        """The forecasters that ignore the season never saw these values, so their record flatters them for a while."""
        self._forecasters[-1].replace(readings)
        self._seasonal_until = self.learnt + self.rhythm.memory
        self._warned_at.pop(self._point(readings[0]), None)

    def _warned(self, reading: Reading, usual: Band) -> None:
        if reading.value == 0:  # a feed that has died is no new level
            return
        self._recent.append((reading, usual))
        self._warned_at[self._point(reading)].append(reading)
        if not self._shift_level() and not self._start_afresh():
            self._shift_point(reading, usual)

    def _shift_level(self) -> bool:
        """Where most recent values warned, and one shift explains them."""
        needed, among = self.rhythm.shift
        warned = [(reading, band) for reading, band in list(self._recent)[-among:] if band]
        if len(warned) < needed:
            return False
        shifts = sorted(band.shift_to(reading.value) for reading, band in warned)
        shift = shifts[len(shifts) // 2]
        explained = [reading for reading, band in warned if band.moved(shift).holds(reading.value)]
        if len(explained) >= needed:
            self._move(shift, explained)
        return len(explained) >= needed

    def _start_afresh(self) -> bool:
        """Where half the values have warned for four times as long, the series has a new shape."""
        recent = list(self._recent)
        if len(recent) != self._recent.maxlen or 2 * sum(band is not None for _, band in recent) < len(recent):
            return False
        self._forget()
        for reading, _ in recent:
            self._learn(reading)
        return True

    def _shift_point(self, reading: Reading, usual: Band) -> None:
        """Where, say, three Saturdays running warned and agree."""
        run = self._warned_at[self._point(reading)][-_SEASONS_TO_SHIFT:]
        if self.rhythm.seasonal and len(run) == _SEASONS_TO_SHIFT:
            band = usual.around(median(each.value for each in run))
            if all(band.holds(each.value) for each in run):
                self._move_point(run)
