"""Proposes overlay rectangles: around what a scanner draws on its frames, and outside DICOM's scan regions."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np

from fedcc.data.facts import in_threads
from fedcc.data.formats import format_of
from fedcc.data.frames import UnreadableFrame, read_frame, reading
from fedcc.data.labels.export import Entry
from fedcc.data.marks import find_marks
from fedcc.data.rectangles import around, cover, tidy
from fedcc.settings.site import Rectangle

_FRAMES, _SIZES, _FEWEST_FRAMES = 192, 4, 5
_WORKING_WIDTH = 960
_MARGIN = 0.004


def spread_over_patients(frames: Sequence[Entry], count: int) -> list[Entry]:
    """Up to `count` frames, from as many patients as possible, always the same ones."""
    by_patient = defaultdict(list)
    for frame in frames:
        by_patient[frame.patient].append(frame)
    patients = _evenly(list(by_patient.values()), count)
    each = math.ceil(count / max(len(patients), 1))
    turns = zip_longest(*(_evenly(own, 2 * each) for own in patients))
    chosen = [list(filter(None, turn)) for turn in turns]
    return [frame for turn in chosen[::2] + chosen[1::2] for frame in turn][:count]


def propose_overlay(frames: Sequence[Entry], threads: int | None = None) -> list[Rectangle]:
    """Rectangles as fractions of the frame. Frames of each size are compared apart, as scanners differ."""
    by_size = defaultdict(list)
    for frame in frames:
        by_size[frame.width, frame.height].append(frame)
    groups = sorted(by_size.values(), key=len, reverse=True)[:_SIZES]
    if 2 * sum(len(group) for group in groups if len(group) >= _FEWEST_FRAMES) < len(frames):
        groups = [list(frames)]
    marks, outside = [], []
    for group in groups:
        sample = spread_over_patients(group, max(_FRAMES * len(group) // len(frames), _FRAMES // 4))
        outside += _outside_scan_regions(sample)
        if len(sample) >= _FEWEST_FRAMES:
            marks += _static_marks(sample, threads)
    return tidy(marks + outside)


def _evenly[Item](items: list[Item], count: int) -> list[Item]:
    return items if len(items) <= count else [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]


def _static_marks(frames: Sequence[Entry], threads: int | None) -> list[Rectangle]:
    width = min(frames[0].width, _WORKING_WIDTH)
    height = min(max(round(frames[0].height * width / frames[0].width), 1), 4 * _WORKING_WIDTH)

    def shrunk(frame: Entry) -> np.ndarray | None:
        with suppress(UnreadableFrame):
            return cv2.resize(read_frame(Path(frame.path)), (width, height), interpolation=cv2.INTER_AREA)
        return None

    return cover(find_marks(grey for grey in in_threads(shrunk, frames, threads) if grey is not None))


def _outside_scan_regions(frames: Sequence[Entry]) -> list[Rectangle]:
    """The borders that lie outside the scan in every DICOM file that states its regions."""
    regions = []
    for frame in frames:
        with suppress(UnreadableFrame), reading(Path(frame.path)):
            if format_of(frame.path) == "dicom":
                from fedcc.data.readers.dicom import scan_region

                regions.append(scan_region(Path(frame.path)))
    stated = [region for region in regions if region]
    if not stated:
        return []
    x0, y0, x1, y1 = around(*stated)
    borders = [(0.0, 0.0, 1.0, y0), (0.0, y1, 1.0, 1.0), (0.0, 0.0, x0, 1.0), (x1, 0.0, 1.0, 1.0)]
    return [border for border in borders if min(border[2] - border[0], border[3] - border[1]) > _MARGIN]
