"""The geometry of a line chart, which `chart.html` draws as inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

INK = "#1c2430"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f")
"""Okabe and Ito's, which colour-blind readers can tell apart."""


class Line(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]
    colour: str = INK


def colours_of(names: Sequence[str]) -> dict[str, str]:
    return dict(zip(names, cycle(COLOURS), strict=False))


def ticks(top: float, whole: bool = False) -> list[float]:
    """Round steps from 0 to `top` or just past it."""
    unit = 10.0 ** math.floor(math.log10(max(top, 1e-6) / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if top <= 6 * unit * factor)
    step = max(step, 1) if whole else step
    return [round(step * number, 6) for number in range(max(math.ceil(top / step - 1e-9), 1) + 1)]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    x_ticks: Sequence[float]
    y_ticks: Sequence[float]
    lines: Sequence[Line]
    marker: tuple[float, str] | None = None
    """A labelled upright line."""

    width, height = 480, 280
    left, right, top, bottom = 52, 466, 12, 236

    def x(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * value / self.x_ticks[-1], 1)

    def y(self, value: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * value / self.y_ticks[-1], 1)
