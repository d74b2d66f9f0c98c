"""Which pixels of a frame the overlay rectangles leave."""

import math
from collections.abc import Sequence

import numpy as np

from fedcc.settings.site import Rectangle


def visible_pixels(overlay: Sequence[Rectangle], height: int, width: int) -> np.ndarray:
    """A boolean (height, width) array. A pixel that a rectangle only touches is hidden."""
    visible = np.ones((height, width), dtype=bool)
    for x0, y0, x1, y1 in overlay:
        visible[int(y0 * height) : math.ceil(y1 * height), int(x0 * width) : math.ceil(x1 * width)] = False
    return visible


def masked(frame: np.ndarray, overlay: Sequence[Rectangle]) -> np.ndarray:
    return frame * visible_pixels(overlay, *frame.shape)
