"""The geometry of charts. Places are percentages of the plot, so that it stretches while its text keeps its size."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from flowvane.store.database import time_of
from flowvane.wording import rounded, size

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_TIME_STEPS = (1, 2, 5, 15, 30, *(_MINUTE * n for n in (1, 2, 5, 10, 15, 30)), *(_HOUR * n for n in (1, 2, 3, 6, 12)))
_MOST_TIME_TICKS = 6
_BAR_SHARE = 0.84
_LOWEST_BAR = 1.0


class Scale(NamedTuple):
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    label: str = ""
    is_logarithmic: bool = False

    def place(self, value: float) -> float:
        value = min(max(value, self.low), self.high)
        if self.is_logarithmic:
            return round(100 * math.log(value / self.low) / math.log(self.high / self.low), 2)
        return round(100 * (value - self.low) / (self.high - self.low), 2)


class Mark(NamedTuple):
    """A dot, or the top left corner of a bar. `y` counts from the bottom."""

    x: float
    y: float
    tone: str
    width: float = 0
    title: str = ""
    link: str = ""


class Band(NamedTuple):
    """A stretch of time, in a lane of its own above the plot."""

    x: float
    width: float
    tone: str
    label: str
    link: str


class Chart(NamedTuple):
    title: str
    """It says what the y axis measures."""
    x: Scale
    y: Scale
    bars: Sequence[Mark] = ()
    dots: Sequence[Mark] = ()
    bands: Sequence[Band] = ()
    level: tuple[float, str] | None = None
    """A value to compare with, and what it is."""
    legend: Sequence[tuple[str, str]] = ()
    """Tones, and what they stand for."""
    note: str = ""


def bars(x: Scale, y: Scale, values: Iterable[tuple[float, float]], step: float, tone: str) -> list[Mark]:
    width = round(_BAR_SHARE * 100 * step / (x.high - x.low), 3)
    return [Mark(x.place(at), max(y.place(value), _LOWEST_BAR), tone, width) for at, value in values if value]


def dots(x: Scale, y: Scale, values: Iterable[tuple[float, float | None]], tone: str) -> list[Mark]:
    """A logarithmic scale has no place for zero."""
    least = y.low if y.is_logarithmic else 0
    return [Mark(x.place(at), y.place(value), tone) for at, value in values if value is not None and value >= least]


def linear_scale(most: float, wording: Callable[[float], str] = rounded, label: str = "") -> Scale:
    """From zero, in whole steps."""
    most = max(most, 1)
    power = 10 ** max(0, math.floor(math.log10(most / 4)))
    step = next(power * factor for factor in (1, 2, 5, 10) if 4 * power * factor >= most)
    count = math.ceil(most / step)
    return Scale(0, count * step, [(n * step, wording(n * step)) for n in range(count + 1)], label)


def duration_scale(most: float) -> Scale:
    unit, name = (1, "s") if most < 5 * _MINUTE else (_MINUTE, "min") if most < 5 * _HOUR else (_HOUR, "h")
    scale = linear_scale(most / unit)
    return Scale(0, scale.high * unit, [(value * unit, f"{text} {name}") for value, text in scale.ticks])


def size_scale(values: Iterable[float | None]) -> Scale:
    """Logarithmic, as the usual would not show beside what is thousands of times as large."""
    sizes = [value for value in values if value and value >= 1] or [1]
    low, high = math.ceil(math.log10(min(sizes))) - 1, math.floor(math.log10(max(sizes))) + 1
    low = max(low, 0)
    powers = range(high, low - 1, -math.ceil((high - low) / 5))
    return Scale(10**low, 10**high, [(10**power, size(10**power)) for power in powers], is_logarithmic=True)


def time_scale(start: float, end: float) -> Scale:
    if end - start < 2:
        start, end = start - 1, end + 1
    least = (end - start) / _MOST_TIME_TICKS
    step = next((step for step in _TIME_STEPS if step >= least), math.ceil(least / _DAY) * _DAY)
    origin = math.ceil(start / _DAY) * _DAY if step >= _DAY else math.ceil(start / step) * step
    ticks = [(second, _tick(second, step)) for second in range(origin, math.floor(end) + 1, step)]
    first, last = (f"{time_of(second):%Y-%m-%d}" for second in (start, end - 1))
    return Scale(start, end, ticks, f"{first}, UTC" if first == last else f"{first} to {last}, UTC")


def _tick(second: int, step: int) -> str:
    moment = time_of(second)
    if second % _DAY == 0:
        return f"{moment:%b} {moment.day}"
    return f"{moment:%H:%M}" if step >= _MINUTE else f"{moment:%H:%M:%S}"
