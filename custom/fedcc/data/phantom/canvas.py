"""Paints shapes, given in the head's own coordinates, into a map of echo strength."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

ROWS = 320
"""Map pixels per frame height. The scan's blur hides any finer detail."""
COLUMNS = 544
_SUBPIXEL_BITS = 4
_ARC_STEPS = np.linspace(0, 1, 48)


def curve(control_points: ArrayLike, *, closed: bool = False) -> np.ndarray:
    """Round a polygon [N, 2] off by Chaikin's corner cutting. An open curve keeps its ends."""
    points = np.asarray(control_points, dtype=float)
    for _ in range(3):
        start, end = (points, np.roll(points, -1, axis=0)) if closed else (points[:-1], points[1:])
        cut = np.stack([0.75 * start + 0.25 * end, 0.25 * start + 0.75 * end], axis=1).reshape(-1, 2)
        points = cut if closed else np.vstack([points[0], cut, points[-1]])
    return points


def arc(centre: ArrayLike, radii: ArrayLike, start_deg: float = 0, end_deg: float = 360) -> np.ndarray:
    """Points [48, 2] on an ellipse. Angles start at +x and rise through the top."""
    angles = np.radians(start_deg + (end_deg - start_deg) * _ARC_STEPS)
    return np.asarray(centre) + np.asarray(radii) * np.column_stack([np.cos(angles), -np.sin(angles)])


def band(line: np.ndarray, widths: ArrayLike) -> np.ndarray:
    """The outline of a ribbon along `line` [N, 2], with `widths` spread evenly over its length."""
    padded = np.concatenate([line[:1], line, line[-1:]])
    tangents = padded[2:] - padded[:-2]
    steps = np.hypot(*tangents.T)
    knots = np.atleast_1d(np.asarray(widths, dtype=float))
    half = np.interp(steps.cumsum() / steps.sum(), np.arange(len(knots)) / max(len(knots) - 1, 1), knots) / 2
    offsets = tangents[:, ::-1] * (1, -1) * (half / steps)[:, None]
    return np.vstack([line + offsets, (line - offsets)[::-1]])


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], cell: float) -> np.ndarray:
    """A float32 field of roughly unit variance that changes over `cell` pixels."""
    coarse = rng.standard_normal((int(shape[0] / cell) + 2, int(shape[1] / cell) + 2), dtype=np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


class Canvas:
    """Echo strength from 0 (fluid) to 255 (bone).

    `pose` [2, 3] takes head coordinates to the scene: frame heights, x from the centre line and y from the top edge.
    """

    def __init__(self, background: np.ndarray, pose: np.ndarray) -> None:
        self.echo = background
        self._pose = pose

    def to_scene(self, points: np.ndarray) -> np.ndarray:
        return points @ self._pose[:, :2].T + self._pose[:, 2]

    def fill(self, outline: np.ndarray, echo: float) -> None:
        pixels = self.to_scene(outline) * ROWS + (COLUMNS / 2, 0)
        fixed_point = np.rint(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(self.echo, [fixed_point], (float(echo),), cv2.LINE_8, _SUBPIXEL_BITS)

    def stroke(self, line: np.ndarray, widths: ArrayLike, echo: float) -> None:
        self.fill(band(line, widths), echo)

    def soften(self, sigma_px: float) -> None:
        """Blur what has been painted so far."""
        self.echo = cv2.GaussianBlur(self.echo, (0, 0), sigma_px)
