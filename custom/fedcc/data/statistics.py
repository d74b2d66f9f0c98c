"""Describes a site's frames and boxes by aggregates, and withholds those that rest on few patients."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from fedcc.data.facts import in_threads
from fedcc.data.frames import read_frame
from fedcc.data.mask import visible_pixels
from fedcc.data.progress import progress
from fedcc.data.records import Frame, SiteData, Split
from fedcc.data.summary import INTENSITY_BINS, SiteStatistics, Size, Spread
from fedcc.settings.site import Rectangle

_DECIMALS = 5
_GREYS = np.arange(256)


class _Moments:
    """A running mean and deviation (Welford's method)."""

    def __init__(self, values: Iterable[float] = ()) -> None:
        self.count, self.mean, self.squares = 0, 0.0, 0.0
        for value in values:
            self.add(value)

    def add(self, value: float) -> None:
        self.count += 1
        step = value - self.mean
        self.mean += step / self.count
        self.squares += step * (value - self.mean)

    def spread(self) -> Spread:
        sd = math.sqrt(self.squares / self.count)
        return Spread(mean=round(self.mean, _DECIMALS), sd=round(sd, _DECIMALS))


def site_statistics(data: SiteData, min_patients: int) -> SiteStatistics:
    """A figure from fewer than `min_patients` patients is None, and so is any that would give it away."""
    frames = [frame for split in data.splits.values() for frame in split]
    if not frames or _patients(frames) < min_patients:
        return SiteStatistics()
    figures: dict[str, object] = {
        "width_px": _Moments(frame.width for frame in frames).spread(),
        "height_px": _Moments(frame.height for frame in frames).spread(),
    }
    # Other replies count the frames of each split with two patients, so the total would give away a single one's.
    if sum(_patients(split) == 1 for split in data.splits.values()) != 1:
        figures["total"] = Size(patients=_patients(frames), frames=len(frames))
    figures.update(_split_sizes(data.splits, min_patients).items())
    figures.update(_box_figures(frames, min_patients))
    figures.update(_intensity_figures(frames, data.overlay, min_patients))
    return SiteStatistics.model_validate(figures)


def _patients(frames: Iterable[Frame]) -> int:
    return len({frame.patient for frame in frames})


def _split_sizes(splits: Mapping[Split, Sequence[Frame]], min_patients: int) -> dict[Split, Size]:
    """The total less the shown splits gives the withheld ones together, so those must hold enough patients."""
    sizes = {split: Size(patients=_patients(frames), frames=len(frames)) for split, frames in splits.items() if frames}
    withheld = 0
    for split in sorted(sizes, key=lambda split: sizes[split].patients):
        if sizes[split].patients < min_patients or 0 < withheld < min_patients:
            withheld += sizes.pop(split).patients
    return sizes


def _box_figures(frames: Sequence[Frame], min_patients: int) -> dict[str, float | Spread]:
    """Jobs with different `classes` can be subtracted from each other, so each class needs `min_patients` itself."""
    positives = [frame for frame in frames if frame.boxes_xyxy]
    class_patients, combination_patients = defaultdict(set), defaultdict(set)
    for frame in frames:
        combination_patients[frozenset(frame.classes)].add(frame.patient)
        for index in frame.classes:
            class_patients[index].add(frame.patient)
    if any(len(patients) < min_patients for patients in class_patients.values()):
        return {}
    figures: dict[str, float | Spread] = {}
    # The shares of all subsets of the classes give the frames of each combination, that of no class included.
    if len(positives) == len(frames) or min(map(len, combination_patients.values())) >= min_patients:
        figures["positive_share"] = round(len(positives) / len(frames), _DECIMALS)
    if positives:
        area, aspect, centre_y = _Moments(), _Moments(), _Moments()
        for frame in positives:
            for x0, y0, x1, y1 in frame.boxes_xyxy:
                area.add((x1 - x0) * (y1 - y0))
                aspect.add((x1 - x0) * frame.width / ((y1 - y0) * frame.height))
                centre_y.add((y0 + y1) / 2)
        figures |= {"box_area": area.spread(), "box_aspect": aspect.spread(), "box_centre_y": centre_y.spread()}
    return figures


def _intensity_figures(frames: Sequence[Frame], overlay: Sequence[Rectangle], min_patients: int) -> dict[str, object]:
    means, deviations, histogram, patients = _Moments(), _Moments(), np.zeros(256), set()
    counted = in_threads(partial(_grey_counts, overlay=overlay), frames, None)
    for frame, counts in zip(frames, progress(counted, "Measuring frames", "frames", len(frames)), strict=True):
        if counts.any():
            shares = counts / counts.sum()
            mean = float(shares @ _GREYS)
            means.add(mean)
            deviations.add(math.sqrt(shares @ (_GREYS - mean) ** 2))
            histogram += shares
            patients.add(frame.patient)
    if len(patients) < max(min_patients, 1):
        return {}
    bins = (histogram / means.count).reshape(INTENSITY_BINS, -1).sum(axis=1).round(_DECIMALS)
    return {"intensity": means.spread(), "intensity_std": deviations.spread(), "intensity_histogram": bins.tolist()}


def _grey_counts(frame: Frame, overlay: Sequence[Rectangle]) -> np.ndarray:
    """Masked pixels are left out and not zeroed, so that a larger mask does not make a site look darker."""
    pixels = read_frame(frame.path, frame.index)
    return np.bincount(pixels[visible_pixels(overlay, *pixels.shape)], minlength=256)
