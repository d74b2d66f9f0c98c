"""Which frames are of use to pretraining: no masks, no dark or flat frames, and no copies."""

import hashlib
import re
from collections import defaultdict, deque
from typing import NamedTuple

import cv2
import numpy as np

_MASK_FOLDER = re.compile(r"(masks?|labels?|annotations?|segmentations?|gt|ground.?truths?)([_-]\w+)?", re.IGNORECASE)
_MASK_FILE = re.compile(r"(^|[_-])(mask|label|annotation|seg|gt)([_-]?\d*)\.\w+$", re.IGNORECASE)
MASK_LEVELS = 8
MASK_SHARE = 0.97
"""A picture with this share of its pixels in so few grey levels is a mask, even with JPEG's ripples."""
MIN_CONTRAST = 5
THUMBNAIL_PX, COPY_GREY_LEVELS, COMPARED = 64, 6, 256


def named_as_mask(relative_path: str) -> bool:
    *folders, name = relative_path.split("/")
    return any(map(_MASK_FOLDER.fullmatch, folders)) or bool(_MASK_FILE.search(name))


def fault_of(pixels: np.ndarray, min_mean: float) -> str | None:
    counts, levels = np.bincount(pixels.ravel(), minlength=256), np.arange(256)
    mean = np.average(levels, weights=counts)
    if 1 < np.count_nonzero(counts) <= MASK_LEVELS:
        return "mask"
    if mean < min_mean:
        return "dark"
    if np.average((levels - mean) ** 2, weights=counts) < MIN_CONTRAST**2:
        return "flat"
    return "mask" if np.sort(counts)[-MASK_LEVELS:].sum() > MASK_SHARE * pixels.size else None


class Fingerprint(NamedTuple):
    exact: bytes
    outline: bytes
    """Which of 4 x 4 areas are brighter than the mean. Copies nearly always agree on it."""
    thumbnail: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> Fingerprint:
        thumbnail = cv2.resize(pixels, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA)
        areas = cv2.resize(thumbnail, (4, 4), interpolation=cv2.INTER_AREA)
        return cls(
            hashlib.sha256(pixels.tobytes()).digest()[:16], np.packbits(areas > areas.mean()).tobytes(), thumbnail
        )


class Seen:
    """Knows every exact copy, and a copy that was saved again if its original is among the latest of its outline."""

    def __init__(self, compared: int | None = COMPARED) -> None:
        self._exact: set[bytes] = set()
        self._alike: dict[bytes, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=compared))

    def add(self, one: Fingerprint) -> None:
        self._exact.add(one.exact)
        self._alike[one.outline].append(one.thumbnail)

    def __contains__(self, one: Fingerprint) -> bool:
        alike = self._alike.get(one.outline, ())
        return one.exact in self._exact or any(
            cv2.norm(one.thumbnail, other, cv2.NORM_INF) <= COPY_GREY_LEVELS for other in alike
        )
