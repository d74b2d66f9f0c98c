"""Covers a mask with a few rectangles, as fractions of the frame, that hide little else."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import cv2
import numpy as np

from fedcc.settings.site import Rectangle

_CELLS = 100
"""Rectangles are in hundredths of the frame."""
_WASTE = 40
"""The cells that one rectangle may hide needlessly, to spare the user a second one."""
_MOST = 64

_Cells = tuple[int, int, int, int]


def cover(mask: np.ndarray) -> list[Rectangle]:
    grid = cv2.resize(mask.astype(np.float32), (_CELLS, _CELLS), interpolation=cv2.INTER_AREA) > 0
    count, labels = cv2.connectedComponents(grid.view(np.uint8))
    pieces = [piece for label in range(1, count) for piece in _pieces(np.argwhere(labels == label)[:, ::-1])]
    pieces = sorted(pieces, key=_area, reverse=True)[:_MOST]
    while len(pieces) > 1:
        waste, first, second = min(
            (_area(_union(a, b)) - _area(a) - _area(b), a, b) for a, b in combinations(pieces, 2)
        )
        if waste > _WASTE:
            break
        pieces = [piece for piece in pieces if piece not in (first, second)]
        pieces.append(_union(first, second))
    return [(x0 / _CELLS, y0 / _CELLS, x1 / _CELLS, y1 / _CELLS) for x0, y0, x1, y1 in pieces]


def around(*rectangles: Rectangle) -> Rectangle:
    x0, y0, x1, y1 = zip(*rectangles, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


def tidy(rectangles: Sequence[Rectangle]) -> list[Rectangle]:
    """Rounded outwards, to the frame's edge where that is near, and without any that lies inside another."""
    rounded = set()
    for rectangle in rectangles:
        x0, y0 = (0 if value <= 0.02 else math.floor(value * _CELLS + 1e-6) / _CELLS for value in rectangle[:2])
        x1, y1 = (1 if value >= 0.98 else math.ceil(value * _CELLS - 1e-6) / _CELLS for value in rectangle[2:])
        rounded.add((x0, y0, x1, y1))
    return sorted(own for own in rounded if not any(around(own, other) == other != own for other in rounded))


def _pieces(cells_xy: np.ndarray) -> Iterator[_Cells]:
    """Cut a shape such as an L in two wherever that saves enough, and so on with the halves."""
    halves = [
        (cells_xy[cells_xy[:, axis] < place], cells_xy[cells_xy[:, axis] >= place])
        for axis in (0, 1)
        for place in np.unique(cells_xy[:, axis])[1:]
    ]
    areas = [_area(_bounds(before)) + _area(_bounds(after)) for before, after in halves]
    if not halves or min(areas) + _WASTE >= _area(_bounds(cells_xy)):
        yield _bounds(cells_xy)
    else:
        for half in halves[areas.index(min(areas))]:
            yield from _pieces(half)


def _bounds(points_xy: np.ndarray) -> _Cells:
    (x0, y0), (x1, y1) = points_xy.min(axis=0).tolist(), points_xy.max(axis=0).tolist()
    return x0, y0, x1 + 1, y1 + 1


def _union(a: _Cells, b: _Cells) -> _Cells:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def _area(cells: _Cells) -> int:
    return (cells[2] - cells[0]) * (cells[3] - cells[1])
