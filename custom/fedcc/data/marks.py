"""Finds what a scanner draws over its frames. Anatomy is soft and moves; text, bars and banners are hard and stay."""

from collections.abc import Iterable

import cv2
import numpy as np

_FAINT, _STRONG = 25, 80
"""Steps in grey value between neighbouring pixels, beyond what speckle of that brightness makes."""
_WINDOW, _CROWDED = (17, 9), 0.24
"""Letters crowd a window with steps. A lone edge, such as the fan's, does not."""
_RECURRING = 2
"""Clear text counts once two frames have it in one place: some presets add lines, and logos move with the zoom."""
_OFTEN, _MOSTLY = 0.3, 0.4
_SAME, _LIT = 5, 16
_SMALLEST_PIXELS = 12


def find_marks(frames: Iterable[np.ndarray]) -> np.ndarray:
    """A boolean mask, from uint8 frames of one shape in which neighbours show different patients."""
    totals, previous, count = None, None, 0
    for frame in frames:
        if totals is None:
            totals = np.zeros((3, *frame.shape), np.uint16)
        # Left to right only: tissue lies in layers, so it has hard edges of its own from top to bottom.
        steps = cv2.morphologyEx(frame, cv2.MORPH_GRADIENT, np.ones((1, 3), np.uint8))
        steps = cv2.subtract(steps, cv2.blur(frame, (15, 15)) // 3)
        totals[0] += _crowded(steps > _STRONG)
        totals[1] += _crowded(steps > _FAINT)
        if previous is not None:
            totals[2] += (cv2.absdiff(frame, previous) <= _SAME) & (frame >= _LIT)
        previous, count = frame, count + 1
    if totals is None:
        return np.zeros((1, 1), bool)
    often = max(_OFTEN * count, 4)
    text = _widened((totals[0] >= _RECURRING) | (totals[1] >= often))
    # A line that is dim or rare counts only just above or below other text.
    nearby = cv2.dilate(text.view(np.uint8), np.ones((text.shape[0] // 10 | 1, 1), np.uint8)) > 0
    return (
        text
        | _widened(nearby & ((totals[0] > 0) | (totals[1] >= _RECURRING)))
        | _blocks(totals[2] >= max(_MOSTLY * count, 4))
    )


def _crowded(edges: np.ndarray) -> np.ndarray:
    return edges & (cv2.blur(edges.view(np.uint8) * np.uint8(255), _WINDOW) > 255 * _CROWDED)


def _widened(text: np.ndarray) -> np.ndarray:
    """Join letters into lines, with a margin for a longer line, and drop specks."""
    width = text.shape[1]
    joined = cv2.dilate(text.view(np.uint8), np.ones((width // 60 | 1, width // 40 | 1), np.uint8))
    count, labels = cv2.connectedComponents(joined)
    return (np.bincount(labels[text], minlength=count) >= _SMALLEST_PIXELS)[labels.astype(np.intp)]


def _blocks(unchanging: np.ndarray) -> np.ndarray:
    """Keep grey bars and banners, which fill their rectangles. A plain surround of the fan does not."""
    solid = cv2.morphologyEx(unchanging.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    _, _, components, _ = cv2.connectedComponentsWithStats(solid)
    blocks = np.zeros_like(unchanging)
    for x, y, width, height, area in components[1:].tolist():
        if area > 0.6 * width * height and unchanging.size / 2000 < area < unchanging.size / 4:
            blocks[y : y + height, x : x + width] = True
    return blocks
