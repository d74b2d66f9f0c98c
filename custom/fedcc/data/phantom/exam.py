"""One patient's examination: a head, the way it lies under the probe, and the frames taken of it."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedcc.data.phantom.anatomy import Head, Plane, paint_head
from fedcc.data.phantom.overlay import burn_overlay
from fedcc.data.phantom.render import scan
from fedcc.data.phantom.scanners import SCANNERS
from fedcc.settings.phantom import PhantomSettings

_BACKGROUND_PLANES = (Plane.OFF_MIDLINE, Plane.OFF_MIDLINE, Plane.PARASAGITTAL, Plane.PARASAGITTAL, Plane.CORONAL)


class PhantomFrame(NamedTuple):
    pixels: np.ndarray
    """uint8 [height, width]."""
    box_cxcywh: tuple[float, ...] | None
    """The corpus callosum in fractions of the frame, or None in a background frame."""


def examine(phantom: PhantomSettings, patient: int) -> Iterator[PhantomFrame]:
    """A patient's frames, at least one with the corpus callosum and one without. Other patients do not affect them."""
    scanner = SCANNERS[phantom.scanner]
    rng = np.random.default_rng([zlib.crc32(phantom.scanner.encode()), patient, phantom.seed])
    size_px = scanner.sizes_px[patient % len(scanner.sizes_px)]
    head = Head.random(rng)
    gain = _typical(rng, *scanner.gain)
    cc_length = _typical(rng, *scanner.cc_length)
    centre_xy = np.array([_typical(rng, 0, 0.05), _typical(rng, *scanner.cc_centre_y)])
    tilt_deg = _typical(rng, 0, 22)
    facing = int(rng.choice((-1, 1)))

    for number, plane in enumerate(_planes(phantom.frames_per_patient, scanner.positive_share, rng)):
        target_xy = centre_xy + np.array([_typical(rng, 0, 0.04), _typical(rng, 0, 0.025)])
        pose = _pose(target_xy, cc_length * _typical(rng, 1, 0.05), tilt_deg + _typical(rng, 0, 10), facing)
        echo_map, outline = paint_head(head, plane, pose, rng)
        pixels = scan(echo_map, scanner, size_px, gain * _typical(rng, 1, 0.05), target_xy, rng)
        burn_overlay(pixels, scanner, patient, number, gain)
        yield PhantomFrame(pixels, None if outline is None else _box(outline, size_px))


def _typical(rng: np.random.Generator, mean: float, deviation: float) -> float:
    """A normal draw, kept within two deviations so that the corpus callosum stays in the fan."""
    return mean + deviation * min(max(rng.standard_normal(), -2), 2)


def _planes(frames: int, positive_share: float, rng: np.random.Generator) -> list[Plane]:
    positives = min(max(int(frames * positive_share + rng.random()), 1), frames - 1)
    return [
        Plane.MID_SAGITTAL if rank < positives else _BACKGROUND_PLANES[rng.integers(len(_BACKGROUND_PLANES))]
        for rank in rng.permutation(frames)
    ]


def _pose(centre_xy: np.ndarray, scale: float, tilt_deg: float, facing: int) -> np.ndarray:
    cos, sin = scale * np.cos(np.radians(tilt_deg)), scale * np.sin(np.radians(tilt_deg))
    return np.array([[facing * cos, -sin, centre_xy[0]], [facing * sin, cos, centre_xy[1]]])


def _box(outline: np.ndarray, size_px: tuple[int, int]) -> tuple[float, ...]:
    width, height = size_px
    points = outline * (height / width, 1) + (0.5, 0)
    low, high = points.min(axis=0), points.max(axis=0)
    return tuple(float(value) for value in (*(low + high) / 2, *(high - low)))
