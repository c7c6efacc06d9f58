"""What depends on how often a series has a value: its seasons, its memory, and how long a shift must last."""

from dataclasses import dataclass
from datetime import timedelta

from assay.anomalies.forecast import Method

_LEVEL = Method(lambda _: None, depth=9, trend_from=28)
_LAST_VALUE = Method(lambda _: None, depth=1, trend_from=14)  # for a running total


@dataclass(frozen=True)
class Rhythm:
    methods: tuple[Method, ...]  # the longest season last
    memory: int  # misses that a band is worked out from
    lookback: int  # usable values after which older ones have no say
    shift: tuple[int, int]  # a new level takes this many warnings among that many values
    seasonal: bool = True
    by_hour: bool = False  # some hours of the day are noisier than others
    fewest: int = 14  # values before the first verdict
    shortest: timedelta = timedelta()  # and the time that they must span


HOURLY = Rhythm(
    (
        _LEVEL,
        _LAST_VALUE,
        Method(lambda time: time.hour, depth=7, trend_from=48),
        Method(lambda time: (time.weekday(), time.hour), depth=5, trend_from=48),
    ),
    memory=21 * 24,
    lookback=14 * 7 * 24,
    shift=(24, 48),
    by_hour=True,
    shortest=timedelta(days=14),
)
DAILY = Rhythm(
    (_LEVEL, _LAST_VALUE, Method(lambda time: time.weekday(), depth=5, trend_from=9)),
    memory=84,
    lookback=280,
    shift=(5, 7),
)
MONTHLY = Rhythm(
    (_LEVEL, _LAST_VALUE, Method(lambda time: time.month, depth=3, trend_from=5)),
    memory=36,
    lookback=150,
    shift=(3, 4),
    fewest=8,
)
PLAIN = Rhythm((_LEVEL, _LAST_VALUE), memory=84, lookback=280, shift=(5, 7), seasonal=False)


def rhythm_of(gap: timedelta) -> Rhythm:
    """For a series with this usual gap between its values."""
    if timedelta(minutes=25) <= gap < timedelta(hours=18):
        return HOURLY
    if timedelta(hours=18) <= gap < timedelta(days=4):
        return DAILY
    return MONTHLY if timedelta(days=25) <= gap < timedelta(days=35) else PLAIN
