"""Pixels of any depth, grey or colour, as 8-bit grey."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

_DEPTHS = (8, 10, 12, 16, 32)
_MAX_OUTLIER_SHARE = 0.001
_MAX_ANNOTATION_LEVELS = 8
_MAX_ANTIALIASING_SHARE = 0.1
_MAX_TAIL_SHARE = 0.4
_MIN_IMAGE_LEVELS = 16


def to_grey(pixels: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Map integer (height, width) or RGB (height, width, 3) pixels to uint8 (height, width).

    `bits` is the depth, by default `infer_bit_depth` of this frame. Values beyond it become white.
    """
    if pixels.dtype != np.uint8:
        _require_integers(pixels)
        shift = max((bits or infer_bit_depth([pixels])) - 8, 0)
        pixels = np.minimum(np.maximum(pixels, 0) >> shift, np.uint8(255)).astype(np.uint8)
    if pixels.ndim == 3:
        import cv2  # five times faster than Pillow here; loading a site's list of frames does not need it

        return cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2GRAY)
    return pixels


def infer_bit_depth(frames: Iterable[np.ndarray]) -> int:
    """The smallest usual depth that holds the image content of all `frames`, which are those of one file.

    Programs store 8, 10 and 12-bit images in 16-bit files without saying so. Hot pixels and burned-in text may use
    the file's whole range, so the maximum value does not give the depth.
    """
    histogram: Counter[int] = Counter()
    for pixels in frames:
        _require_integers(pixels)
        values, counts = np.unique(pixels[pixels > 0], return_counts=True)
        histogram.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
    values, counts = np.array(list(histogram)), np.array(list(histogram.values()))
    return next((depth for depth in _DEPTHS if _holds_image(2**depth, values, counts)), 64)


def _holds_image(limit: int, values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the pixels from `limit` up are only outliers or annotation. `counts` has the frequency of `values`."""
    inside, beyond = counts[values < limit], np.sort(counts[values >= limit])
    if beyond.sum() <= _MAX_OUTLIER_SHARE * inside.sum():
        return True
    # Tissue has many levels, and its histogram continues into the octave above `limit`. Text has few levels, apart
    # from its antialiased edges, and at most one of them in that octave.
    tail = np.sort(counts[(values >= limit) & (values < 2 * limit)])[:-1]
    return bool(
        len(inside) >= _MIN_IMAGE_LEVELS
        and beyond.sum() <= inside.sum()
        and beyond[:-_MAX_ANNOTATION_LEVELS].sum() <= _MAX_ANTIALIASING_SHARE * inside.sum()
        and tail.sum() <= _MAX_TAIL_SHARE * (beyond.sum() - beyond[-1])
    )


def _require_integers(pixels: np.ndarray) -> None:
    if pixels.dtype.kind not in "iu":
        raise ValueError("floating-point pixels have no fixed white; export the frames with 8 or 16 bits")
