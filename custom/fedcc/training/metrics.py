"""Detection metrics from score histograms. Histograms of several sites add up to the pooled ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from fedcc.settings.base import Settings

MIN_SCORE = 0.001
SCORE_BINS = 1000
BIN_FLOORS = 1 / (1 + np.exp(np.linspace(1, -1, SCORE_BINS) * np.log(1 / MIN_SCORE - 1)))
"""Each bin's lowest score: 0.001 to 0.999, evenly spaced in logits."""
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)


class Scores(Settings):
    """A figure that needs true boxes is None where there are none."""

    map50: float | None
    map50_95: float | None
    precision: float | None
    recall: float | None
    f1: float | None


Share = Annotated[float, Field(ge=0, le=1)]
Bounds = tuple[Share, Share]


class Intervals(Settings):
    """The 95% bounds of each of the `Scores`."""

    map50: Bounds
    map50_95: Bounds
    precision: Bounds
    recall: Bounds
    f1: Bounds


def match(iou: np.ndarray, classes: np.ndarray, true_classes: np.ndarray) -> np.ndarray:
    """As COCO does: best score first, each detection takes the free true box of its class that it overlaps most.

    Returns that box, or -1, for (detections, IoU thresholds).
    """
    iou = iou * (classes[:, None] == true_classes)
    owners = np.full((len(classes), len(IOU_THRESHOLDS)), -1)
    free = np.ones((len(IOU_THRESHOLDS), len(true_classes)), bool)
    for detection in np.flatnonzero((iou >= IOU_THRESHOLDS[0]).any(1)):
        overlaps = iou[detection] * free
        hit = overlaps.max(1) >= IOU_THRESHOLDS
        owners[detection, hit] = overlaps.argmax(1)[hit]
        free[hit, owners[detection, hit]] = False
    return owners


def _best_precision(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    """At each of the `RECALL_POINTS`. Recall falls from bin to bin, so the first so many bins reach a point."""
    reaching = np.searchsorted(-recall, -RECALL_POINTS, side="right")
    return np.append(0, np.maximum.accumulate(precision))[reaching]


@dataclass
class Tally:
    truths: np.ndarray
    """(classes,) true boxes."""
    detections: np.ndarray
    """(classes, SCORE_BINS) detections by score."""
    hits: np.ndarray
    """(classes, IoU thresholds, SCORE_BINS) those of the detections that matched a true box."""
    withheld: frozenset[int] = frozenset()
    """Indices of the classes whose counts the site did not send. They are zero."""

    @classmethod
    def empty(cls, classes: int) -> Self:
        shapes = (classes,), (classes, SCORE_BINS), (classes, len(IOU_THRESHOLDS), SCORE_BINS)
        truths, detections, hits = (np.zeros(shape, np.int64) for shape in shapes)
        return cls(truths, detections, hits)

    @classmethod
    def pooled(cls, tallies: Sequence[Tally]) -> Self:
        fields = zip(*((tally.truths, tally.detections, tally.hits) for tally in tallies), strict=True)
        truths, detections, hits = (np.sum(field, axis=0) for field in fields)
        return cls(truths, detections, hits, frozenset.intersection(*(tally.withheld for tally in tallies)))

    def select_class(self, index: int) -> Tally:
        return Tally(self.truths[[index]], self.detections[[index]], self.hits[[index]])

    def flat(self) -> np.ndarray:
        return np.concatenate([self.truths, self.detections.ravel(), self.hits.ravel()])

    @classmethod
    def from_flat(cls, counts: np.ndarray, classes: int) -> Self:
        truths, detections, hits = np.split(counts.astype(np.int64), [classes, classes * (1 + SCORE_BINS)])
        return cls(truths, detections.reshape(classes, SCORE_BINS), hits.reshape(classes, -1, SCORE_BINS))

    def add_frame(self, iou: np.ndarray, scores: np.ndarray, classes: np.ndarray, true_classes: np.ndarray) -> None:
        """`iou` is (detections, true boxes), with the detections sorted by falling score."""
        bins = np.searchsorted(BIN_FLOORS[1:], scores, side="right")
        np.add.at(self.truths, true_classes, 1)
        np.add.at(self.detections, (classes, bins), 1)
        hit, overlap = np.nonzero(match(iou, classes, true_classes) >= 0)
        np.add.at(self.hits, (classes[hit], overlap, bins[hit]), 1)

    def _at_least(self) -> tuple[np.ndarray, np.ndarray]:
        """Detections and hits with a score in each bin or above."""
        detections, hits = (counts[..., ::-1].cumsum(-1)[..., ::-1] for counts in (self.detections, self.hits))
        return detections, hits

    def _average_precision(self) -> np.ndarray:
        """COCO's 101-point AP: (classes that have true boxes, IoU thresholds)."""
        detections, hits = self._at_least()
        present = self.truths > 0
        precision = (hits / np.maximum(detections, 1)[:, None])[present]
        recall = hits[present] / self.truths[present, None, None]
        average_precision = np.zeros(recall.shape[:2])
        for curve in np.ndindex(average_precision.shape):
            average_precision[curve] = _best_precision(precision[curve], recall[curve]).mean()
        return average_precision

    def _curves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Precision, recall and F1 at IoU 0.5 over all classes' boxes, with each bin's floor as the threshold."""
        detections, hits = self._at_least()
        found, right, truths = detections.sum(0), hits[:, 0].sum(0), max(self.truths.sum(), 1)
        return right / np.maximum(found, 1), right / truths, 2 * right / (found + truths)

    def precision_by_recall(self) -> list[float]:
        """The best precision at each of the `RECALL_POINTS` or beyond, or nothing if there is no true box."""
        precision, recall, _ = self._curves()
        return _best_precision(precision, recall).round(4).tolist() if self.truths.any() else []

    def best_threshold(self) -> float:
        """The score with the highest F1; among equals, the middle one."""
        f1 = self._curves()[2]
        best = np.flatnonzero(f1 == f1.max())
        return float(BIN_FLOORS[best[len(best) // 2]])

    def find_class_thresholds(self) -> list[float]:
        """Each class's own best threshold. A class with no hit has none, and takes that of all classes together."""
        classes = map(self.select_class, range(len(self.truths)))
        return [(one if one.hits.any() else self).best_threshold() for one in classes]

    def scores(self, threshold: float | Sequence[float]) -> Scores:
        """Precision, recall and F1 count all classes' boxes together, at one threshold or at one for each class."""
        if not self.truths.any():
            return Scores(map50=None, map50_95=None, precision=None, recall=None, f1=None)
        average_precision = self._average_precision()
        first_bins = np.abs(BIN_FLOORS - np.reshape(threshold, (-1, 1))).argmin(1, keepdims=True)
        is_counted = np.arange(SCORE_BINS) >= first_bins
        detection_count, hit_count = (self.detections * is_counted).sum(), (self.hits[:, 0] * is_counted).sum()
        return Scores(
            map50=average_precision[:, 0].mean(),
            map50_95=average_precision.mean(),
            precision=hit_count / max(detection_count, 1),
            recall=hit_count / self.truths.sum(),
            f1=2 * hit_count / (detection_count + self.truths.sum()),
        )

    def compute_class_scores(self, thresholds: Sequence[float]) -> list[Scores]:
        return [self.select_class(index).scores(threshold) for index, threshold in enumerate(thresholds)]
