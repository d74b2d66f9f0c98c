"""A fetal head, cut in several planes. Only the mid-sagittal one shows the corpus callosum (CC).

Head coordinates are in CC lengths from the CC's centre: x towards the occiput, y towards the neck.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fedcc.data.phantom.canvas import COLUMNS, ROWS, Canvas, arc, band, curve, smooth_noise

FLUID = 10
BRAIN = 76
MEMBRANE = 205
BONE = 255

_CC_LINE = np.array(
    [(-0.30, 0.17), (-0.49, 0.13), (-0.45, -0.09), (-0.17, -0.19), (0.18, -0.18), (0.44, -0.06), (0.46, 0.12)]
)
_CC_WIDTHS = np.array([0.04, 0.115, 0.11, 0.095, 0.085, 0.12, 0.11])
"""From the rostrum, through the genu, body and isthmus, to the splenium."""


class Plane(Enum):
    MID_SAGITTAL = auto()
    OFF_MIDLINE = auto()
    PARASAGITTAL = auto()
    CORONAL = auto()


@dataclass(frozen=True)
class Head:
    """What stays the same in all of a patient's frames."""

    cc_line: np.ndarray
    cc_widths: np.ndarray
    cavum_end: float
    """The share of the CC's length that has fluid under it."""
    skull_centre: np.ndarray
    skull_radii: np.ndarray
    seed: int
    """Fixes the lesser structures: sulci, vessels, the tissue round the head."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        arch = (1, rng.uniform(0.85, 1.2))
        return cls(
            cc_line=curve((_CC_LINE + rng.normal(0, 0.014, _CC_LINE.shape)) * arch),
            cc_widths=_CC_WIDTHS * rng.uniform(0.85, 1.15) * rng.uniform(0.9, 1.1, len(_CC_WIDTHS)),
            cavum_end=rng.uniform(0.58, 0.8),
            skull_centre=rng.normal((0.16, 0.24), 0.04),
            skull_radii=rng.normal((1.36, 1.10), 0.05),
            seed=int(rng.integers(2**63)),
        )


def paint_head(
    head: Head, plane: Plane, pose: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the echo map, and the CC's outline [N, 2] in scene coordinates if the plane shows it."""
    painter = _Painter(head, pose, rng)
    painter.surroundings()
    painter.brain()
    painter.look_alikes()
    outline = None
    match plane:
        case Plane.MID_SAGITTAL:
            painter.posterior_fossa()
            outline = painter.corpus_callosum()
        case Plane.OFF_MIDLINE:
            painter.posterior_fossa()
            painter.deep_nuclei()
        case Plane.PARASAGITTAL:
            painter.lateral_ventricle()
        case Plane.CORONAL:
            painter.frontal_horns()
    painter.skull()
    return painter.canvas.echo, outline


class _Painter:
    """Paints one frame's structures, back to front. `own` draws the patient's traits and `rng` the frame's."""

    def __init__(self, head: Head, pose: np.ndarray, rng: np.random.Generator) -> None:
        self.head = head
        self.rng = rng
        self.own = np.random.default_rng(head.seed)
        tissue = 88 + 36 * smooth_noise(self.own, (ROWS, COLUMNS), 45)
        self.canvas = Canvas(tissue.clip(0, 255).astype(np.uint8), pose)

    def surroundings(self) -> None:
        """Layers of maternal tissue, pockets of amniotic fluid, and the scalp."""
        centre, radii = self.head.skull_centre, self.head.skull_radii
        for _ in range(30):
            start, distance = self.own.uniform(0, 360), self.own.uniform(0.2, 1.5)
            layer = arc(centre, radii * (1.35, 1) + distance, start, start + self.own.uniform(35, 100))
            self.canvas.stroke(layer, (0, self.own.uniform(0.04, 0.2), 0), self.own.uniform(10, 200))
        for side in (-15, 145):
            start = side + self.own.uniform(-35, 15)
            pocket = arc(centre, radii + 0.26, start, start + self.own.uniform(40, 85))
            self.canvas.stroke(pocket, np.array([0, 1, 1.3, 0.8, 0]) * self.own.uniform(0.15, 0.5), FLUID)
        self.canvas.fill(arc(centre, radii + 0.14), 105)

    def brain(self) -> None:
        """Cortex with sulci inside a rim of fluid, above the base of the skull."""
        centre, radii = self.head.skull_centre, self.head.skull_radii
        self.canvas.fill(arc(centre, radii), 35)
        self.canvas.fill(self._wavy(arc(centre, radii - 0.08), 0.015), 150)
        self.canvas.fill(self._wavy(arc(centre, radii - 0.13), 0.015), BRAIN)
        for _ in range(14):
            place = centre + radii * self.rng.uniform(-0.6, 0.6, 2)
            self.canvas.fill(arc(place, self.rng.uniform(0.06, 0.2, 2)), BRAIN * self.rng.uniform(0.7, 1.5))
        self.canvas.soften(2.0)
        for angle in np.radians(np.linspace(-15, 200, 13) + self.own.normal(0, 6, 13)):
            reach = np.linspace(0.9, self.own.uniform(0.55, 0.78), 4)[:, None]
            sulcus = centre + reach * radii * (np.cos(angle), -np.sin(angle))
            self.canvas.stroke(self._curve(sulcus, 0.03), (0.04, 0.02, 0.0), self.rng.uniform(115, 190))
        base = self._curve([(-1.15, 0.62), (-0.7, 0.66), (-0.35, 0.8), (-0.1, 0.92), (0.2, 1.25)], 0.04)
        self.canvas.stroke(base + np.array([-0.08, 0.16]), (0.1, 0.35, 0.3, 0.1), 100)
        self.canvas.stroke(base, (0.04, 0.12, 0.05, 0.13, 0.04), 230)
        self.canvas.soften(1.0)

    def look_alikes(self) -> None:
        """Dark arcs, some with a bright wall, and small fluid spaces. Every plane has them."""
        centre, radii = self.head.skull_centre, self.head.skull_radii
        for _ in range(self.rng.integers(1, 4)):
            start, size = self.rng.uniform(-40, 190), self.rng.uniform(0.6, 0.82)
            line = self._curve(arc(centre, radii * size, start, start + self.rng.uniform(25, 55))[::11], 0.03)
            widths = np.array([0.2, 1, 1, 0.2]) * self.rng.uniform(0.05, 0.11)
            self.canvas.stroke(line + np.array([0, 0.04]), widths, self.rng.uniform(BRAIN, MEMBRANE))
            self.canvas.stroke(line, widths, self.rng.uniform(FLUID, 45))
        for _ in range(self.rng.integers(1, 4)):
            place = self.rng.uniform((-0.6, 0.45), (1.0, 0.9))
            self._space(self._wavy(arc(place, self.rng.uniform(0.04, 0.14, 2)), 0.012), self.rng.uniform(110, 190))

    def posterior_fossa(self) -> None:
        """The brainstem, and the vermis between the fourth ventricle and the cisterna magna."""
        self.canvas.stroke(self._curve([(0.1, 0.45), (0.3, 0.75), (0.42, 1.2)]), (0.25, 0.33, 0.2), 62)
        self._space(self._curve([(0.6, 1.05), (1.05, 0.7), (1.12, 0.92), (0.72, 1.22)], closed=True), 150)
        self.canvas.stroke(self._curve([(0.5, 0.33), (0.62, 0.5), (1.2, 0.62)]), (0.14, 0.07, 0.02), 180)
        vermis = self._wavy(arc((0.73, 0.78), (0.21, 0.23)), 0.015)
        self.canvas.fill(vermis, self.rng.uniform(160, MEMBRANE))
        self.canvas.fill(self._curve([(0.47, 0.7), (0.72, 0.82), (0.52, 0.98)], closed=True), 25)

    def corpus_callosum(self) -> np.ndarray:
        """The CC over the cavum and the tela choroidea. Returns its outline, margins included, in the scene."""
        line, widths = self.head.cc_line, self.head.cc_widths
        cingulate = self._wavy(line[14:] * (1.42, 1.5) - (0, 0.1), 0.02)
        self.canvas.stroke(cingulate, (0.0, 0.03, 0.015, 0.03, 0.0), self.rng.uniform(120, 180))
        self.canvas.fill(self._wavy(arc((0.1, 0.3), (0.25, 0.17)), 0.01), 72)
        roof = line[: int(len(line) * self.head.cavum_end)]
        floor = curve([roof[-1], (roof[-1, 0] - 0.06, 0.05), (-0.12, 0.1), roof[0]])
        self.canvas.stroke(floor, 0.06, 150)
        self.canvas.fill(np.vstack([roof, floor]), FLUID)
        tela = self._curve([(-0.14, 0.24), (0.0, 0.1), (0.2, 0.11), (0.33, 0.28), (0.55, 0.33)], 0.012)
        self.canvas.stroke(tela, (0.02, 0.07, 0.05, 0.08), self.rng.uniform(170, 220))
        outline = band(line, widths + 0.06)
        splenium = arc(line[-1], (widths[-1] + 0.06) / 2)
        margin_echo, echo = self.rng.uniform(150, 200), self.rng.uniform(12, 32)
        self.canvas.fill(outline, margin_echo)
        self.canvas.fill(splenium, margin_echo)
        self.canvas.stroke(line, widths, echo)
        self.canvas.fill(arc(line[-1], widths[-1] / 2), echo)
        return self.canvas.to_scene(np.vstack([outline, splenium]))

    def deep_nuclei(self) -> None:
        """Just off the midline: a sulcus, the thalamus and a sliver of ventricle where the CC would be."""
        sulcus = self._wavy(arc((0, 0.1), (0.62, 0.45), self.rng.uniform(10, 60), self.rng.uniform(120, 175)), 0.035)
        self.canvas.stroke(sulcus, (0.0, 0.045, 0.02, 0.04, 0.0), self.rng.uniform(140, MEMBRANE))
        self.canvas.fill(self._wavy(arc((0.12, 0.27), (0.3, 0.2)), 0.02), 68)
        self.canvas.stroke(self._curve([(-0.05, 0.1), (0.3, 0.02), (0.48, 0.32)], 0.03), (0.02, 0.11, 0.06), 185)
        self._space(self._curve([(-0.5, 0.15), (-0.35, -0.08), (-0.05, -0.02), (-0.3, 0.1)], 0.04, closed=True), 125)

    def lateral_ventricle(self) -> None:
        """A longer dark arc than the CC, wrapped round the thalamus and part filled by the choroid plexus."""
        size = self.rng.uniform(0.8, 1.1)
        line = size * self._curve([(-0.6, 0.1), (-0.3, -0.16), (0.4, -0.14), (0.78, 0.25), (0.5, 0.6), (0.05, 0.68)])
        widths = np.array([0.06, 0.17, 0.13, 0.24, 0.25, 0.1, 0.03]) * self.rng.uniform(0.75, 1.2)
        self.canvas.stroke(line, widths + 0.04, self.rng.uniform(110, 165))
        self.canvas.stroke(line, widths, FLUID + 6)
        horn = size * self._curve([(0.65, 0.2), (0.9, 0.36), (1.15, 0.42)], 0.03)
        self.canvas.stroke(horn, (0.22, 0.15, 0.02), FLUID + 6)
        plexus = self._wavy(line[14:40] * 0.86 + (0, 0.04), 0.015)
        self.canvas.stroke(plexus, (0.02, 0.1, 0.21, 0.17, 0.03), self.rng.uniform(180, 225))

    def frontal_horns(self) -> None:
        """Across the head: the midline fissure between paired ventricles and Sylvian fissures."""
        middle = np.array([self.head.skull_centre[0], 0])
        self.canvas.stroke(
            middle + self._curve([(0, -0.8), (0, -0.4), (0, 0.1), (0, 0.7)], 0.012), (0.04, 0.02, 0.035, 0.0), 170
        )
        for side in (-1, 1):
            horn = self._curve([(0.06, 0.14), (0.16, -0.06), (0.46, -0.14), (0.3, 0.08)], closed=True)
            self._space(middle + horn * (side, 1), 165)
            fissure = self._curve([(1.1, 0.25), (0.75, 0.3), (0.7, 0.1), (0.68, 0.6)], 0.03)
            self.canvas.stroke(middle + fissure * (side, 1), (0.07, 0.04, 0.01), 180)
            self.canvas.fill(self._wavy(arc(middle + np.array([side * 0.22, 0.45]), (0.18, 0.2)), 0.015), 66)

    def skull(self) -> None:
        """The frontal, parietal and occipital bones, with the fontanelles between them."""
        for start, end in ((112, 205), (18, 96), (-75, 12)):
            bone = arc(self.head.skull_centre, self.head.skull_radii + 0.03, start, end + self.rng.normal(0, 2))
            self.canvas.stroke(self._wavy(bone, 0.008), (0.03, 0.1, 0.11, 0.09, 0.03), BONE)

    def _space(self, outline: np.ndarray, wall_echo: float) -> None:
        centre = outline.mean(axis=0)
        self.canvas.fill(centre + (outline - centre) * 1.25, wall_echo)
        self.canvas.fill(outline, FLUID + 6)

    def _curve(self, points: ArrayLike, jitter: float = 0.02, *, closed: bool = False) -> np.ndarray:
        return curve(self.rng.normal(np.asarray(points), jitter), closed=closed)

    def _wavy(self, line: np.ndarray, amplitude: float) -> np.ndarray:
        turns = np.linspace(0, 2 * np.pi, len(line))[:, None] * self.rng.integers(2, 5, 2)
        return line + amplitude * np.sin(turns + self.rng.uniform(0, 2 * np.pi, 2))
