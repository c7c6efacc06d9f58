"""The geometry of a rule's trend, as SVG paths in a box that the page stretches to fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from assay.report.formats import is_number, stamp

WIDTH, HEIGHT = 3000, 200


class Point(NamedTuple):
    attempt_id: int | None
    at: datetime
    partition: str
    status: str
    value: Any
    failing_rows: int | None
    expected_low: Any
    expected_high: Any


@dataclass(frozen=True)
class Trend:
    line: str
    band: str  # empty unless the rule has expected ranges
    dots: dict[str, str]  # by status
    low: float
    high: float
    first: str
    last: str
    of_rows: bool  # it shows failing rows, not a value


def trend(points: Sequence[Point]) -> Trend | None:
    """`points` are oldest first, and evenly spaced. None if fewer than two hold a number."""
    of_rows = any(point.failing_rows is not None for point in points)
    values: dict[int, Any] = {n: point.failing_rows if of_rows else point.value for n, point in enumerate(points)}
    values = {n: value for n, value in values.items() if is_number(value)}
    if len(values) < 2:
        return None
    bands = {n: (point.expected_low, point.expected_high) for n, point in enumerate(points) if n in values}
    bands = {n: band for n, band in bands.items() if all(map(is_number, band))}
    heights = [*values.values(), *(bound for band in bands.values() for bound in band), *([0] if of_rows else [])]
    low, high = min(heights), max(heights)

    def place(n: float, value: float) -> str:
        share = (value - low) / (high - low) if high > low else 0.5 * bool(value)
        return f"{round((n + 0.5) * WIDTH / len(points))} {round(HEIGHT * (1 - share))}"

    corners = [n for n, value in values.items() if not values.get(n - 1) == value == values.get(n + 1)]
    dots = {
        status: "".join(f"M{place(n, value)}h0" for n, value in values.items() if points[n].status == status)
        for status in ("warn", "fail")
    }
    first, last = (point.partition or stamp(point.at) for point in (points[0], points[-1]))
    line = "M" + " ".join(place(n, values[n]) for n in corners)
    return Trend(line, _band(bands, place), dots, low, high, first, last, of_rows)


def _band(bands: dict[int, tuple[float, float]], place: Callable[[float, float], str]) -> str:
    """One stepped shape for each unbroken stretch of points that had an expected range."""
    shapes = []
    for _, stretch in groupby(enumerate(bands), key=lambda pair: pair[1] - pair[0]):
        run = [n for _, n in stretch]
        outline = [place(n + side, bands[n][1]) for n in run for side in (-0.5, 0.5)]
        outline += [place(n + side, bands[n][0]) for n in reversed(run) for side in (0.5, -0.5)]
        shapes.append(f"M{' '.join(outline)}z")
    return "".join(shapes)
