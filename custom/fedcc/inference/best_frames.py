"""Which frames of a clip show a structure best."""

from array import array
from collections.abc import Sequence

import numpy as np

NEIGHBOURS = 2
"""On each side."""
BEST_FRAMES = 3
MIN_GAP_FRAMES = 12
RECENT_FRAMES = 2 * (BEST_FRAMES - 1) * MIN_GAP_FRAMES + NEIGHBOURS
"""A new frame can displace a selected one, which frees an earlier one, and so on. The chain reaches no further back."""
PRUNE_INTERVAL_FRAMES = 16


def compute_steady_confidence(confidence: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The confidence of `frames`, but no more than the median with their neighbours: a lone spike does not count."""
    neighbours = frames[:, None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 1)
    exists = (neighbours >= 0) & (neighbours < len(confidence))
    windows = np.sort(np.where(exists, confidence[neighbours * exists], np.inf))
    return np.minimum(confidence[frames], windows[np.arange(len(frames)), (exists.sum(1) - 1) // 2])


def select_best_frames(confidence: np.ndarray, threshold: float, candidates: Sequence[int]) -> list[int]:
    """Up to three of `candidates`, best first and well apart, whose steady confidence reaches `threshold`."""
    frames, best = np.array(candidates, int), list[int]()
    steady = compute_steady_confidence(confidence, frames)
    for index in np.lexsort((-confidence[frames], -steady)):
        if len(best) == BEST_FRAMES or steady[index] <= 0 or steady[index] < threshold:
            break
        if all(abs(candidates[index] - frame) >= MIN_GAP_FRAMES for frame in best):
            best.append(candidates[index])
    return best


class BestFrameSelector[Item]:
    """Retains only the frames that can still be among a class's best, so that a clip is decoded once."""

    def __init__(self, thresholds: Sequence[float]) -> None:
        self._thresholds, self._confidence = thresholds, array("f")
        self.items: dict[int, Item] = {}
        """By frame index, ascending."""

    def add(self, item: Item, confidence: np.ndarray) -> None:
        """The next frame, with its confidence for each class."""
        index = len(self._confidence) // len(self._thresholds)
        self.items[index] = item
        self._confidence.extend(confidence)
        if index % PRUNE_INTERVAL_FRAMES == 0:
            # The last frames' steady confidence depends on frames that are still to come.
            selected = {frame for frames in self._select(list(self.items)[:-NEIGHBOURS]) for frame in frames}
            self.items = {at: one for at, one in self.items.items() if at in selected or at >= index - RECENT_FRAMES}

    def _select(self, candidates: Sequence[int]) -> list[list[int]]:
        columns = np.frombuffer(self._confidence, np.float32).reshape(-1, len(self._thresholds)).T
        return [select_best_frames(*pair, candidates) for pair in zip(columns, self._thresholds, strict=True)]

    def select_frames(self) -> list[list[int]]:
        """For each class, the indices of its best frames."""
        return self._select(list(self.items))
