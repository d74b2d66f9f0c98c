"""Recognises a frame after it was resized or compressed with loss."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

MAX_HASH_DISTANCE = 15
"""In bits of 256. Two hashes this close are equal in at least one of their 16 words."""
MIN_TEXTURE_CORRELATION = 0.9

_THUMBNAIL_PX, _TEXTURE_PX, _MAX_NEIGHBOURS = 32, 128, 256
_DCT_BASIS = np.cos(np.pi * np.outer(np.arange(1, 17), np.arange(_THUMBNAIL_PX) + 0.5) / _THUMBNAIL_PX)


def compute_perceptual_hash(pixels: np.ndarray) -> bytes:
    """The signs of 16 x 16 low-frequency DCT coefficients."""
    thumbnail = Image.fromarray(pixels).resize((_THUMBNAIL_PX, _THUMBNAIL_PX), Image.Resampling.BOX)
    return np.packbits(_DCT_BASIS @ np.asarray(thumbnail) @ _DCT_BASIS.T > 0).tobytes()


def find_similar_pairs(hashes: Sequence[bytes], groups: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of indices in different `groups` whose hashes are close, closest first, at most one for each index."""
    words = np.frombuffer(b"".join(hashes), np.uint16).reshape(-1, 16)
    group_indices = np.unique(groups, return_inverse=True)[1]
    distances, partners = np.full(len(words), MAX_HASH_DISTANCE + 1), np.zeros(len(words), int)
    for column in words.T:
        order = np.argsort(column, kind="stable")
        positions = np.arange(len(order))
        for lag in range(1, _MAX_NEIGHBOURS):
            positions = positions[positions >= lag]
            positions = positions[column[order[positions]] == column[order[positions - lag]]]
            if not positions.size:
                break
            first, second = order[positions - lag], order[positions]
            differ = group_indices[first] != group_indices[second]
            first, second = first[differ], second[differ]
            distance = np.bitwise_count(words[first] ^ words[second]).sum(axis=1)
            closer = distance < distances[second]
            distances[second[closer]], partners[second[closer]] = distance[closer], first[closer]
    closest = np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= MAX_HASH_DISTANCE)]
    return [(int(partners[index]), int(index)) for index in closest]


def has_same_texture(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two frames share their fine detail, such as speckle, which differs between any two acquisitions."""
    height, width = min(first.shape, second.shape)
    scale = min(1, _TEXTURE_PX / max(height, width))
    size = max(round(width * scale), 3), max(round(height * scale), 3)
    one, other = (_extract_texture(pixels, size) for pixels in (first, second))
    return bool(one @ other > MIN_TEXTURE_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other))


def _extract_texture(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The high-pass residual, clipped so that text and the sector's edge do not dominate."""
    resized = np.asarray(Image.fromarray(pixels.astype(np.float32)).resize(size, Image.Resampling.BOX))
    local_mean = np.lib.stride_tricks.sliding_window_view(resized, (3, 3)).mean(axis=(2, 3))
    return np.clip(resized[1:-1, 1:-1] - local_mean, -3, 3).ravel()
