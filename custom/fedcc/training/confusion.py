"""Plane classification metrics from confusion matrices. Those of several sites add up to the pooled one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fedcc.settings.base import Settings
from fedcc.training.metrics import Bounds


class PlaneScores(Settings):
    """None where no frame was scored."""

    weighted_f1: float | None
    macro_f1: float | None
    """Over the classes that occur, as a label or as an answer."""
    accuracy: float | None


class PlaneClassScores(Settings):
    precision: float | None
    recall: float | None
    f1: float | None


class PlaneIntervals(Settings):
    weighted_f1: Bounds
    macro_f1: Bounds
    accuracy: Bounds


@dataclass
class Confusion:
    counts: np.ndarray
    """(true class, probe, predicted class) frames. All but a grid of linear probes have one probe."""
    withheld: frozenset[int] = frozenset()
    """Indices of the classes whose rows the site did not send. They are zero."""

    @classmethod
    def pooled(cls, confusions: Sequence[Confusion]) -> Self:
        withheld = frozenset.intersection(*(one.withheld for one in confusions))
        return cls(np.sum([one.counts for one in confusions], axis=0), withheld)

    @property
    def truths(self) -> np.ndarray:
        return self.counts[:, 0].sum(1)

    def flat(self) -> np.ndarray:
        return self.counts.ravel()

    @classmethod
    def from_flat(cls, counts: np.ndarray, classes: int) -> Self:
        return cls(counts.astype(np.int64).reshape(classes, -1, classes))

    def class_f1(self, probe: int = 0) -> np.ndarray:
        """NaN for a class that never occurs, or is withheld."""
        matrix = self.counts[:, probe]
        occurrences = matrix.sum(0) + matrix.sum(1)
        occurrences[list(self.withheld)] = 0
        return 2 * matrix.diagonal() / np.where(occurrences, occurrences, np.nan)

    def scores(self, probe: int = 0) -> PlaneScores:
        f1, frames = self.class_f1(probe), self.truths.sum()
        if not frames:
            return PlaneScores(weighted_f1=None, macro_f1=None, accuracy=None)
        return PlaneScores(
            weighted_f1=np.nansum(f1 * self.truths) / frames,
            macro_f1=np.nanmean(f1),
            accuracy=self.counts[:, probe].trace() / frames,
        )

    def compute_class_scores(self, probe: int = 0) -> list[PlaneClassScores]:
        matrix = self.counts[:, probe]
        return [
            PlaneClassScores(
                precision=None if np.isnan(f1) else hit_count / max(answer_count, 1),
                recall=hit_count / frame_count if frame_count else None,
                f1=None if np.isnan(f1) else f1,
            )
            for hit_count, answer_count, frame_count, f1 in zip(
                matrix.diagonal(), matrix.sum(0), matrix.sum(1), self.class_f1(probe), strict=True
            )
        ]

    def compute_chance_score(self) -> float:
        """The weighted F1 of always naming the most frequent class, or of guessing by frequency if that is higher."""
        shares = self.truths / self.truths.sum()
        return float(max(2 * shares.max() ** 2 / (1 + shares.max()), shares @ shares))

    def details(self) -> dict[str, Any]:
        """The matrix, whose rows are the true classes, and each class's F1. A withheld row is None."""
        class_f1 = [None if np.isnan(f1) else f1 for f1 in self.class_f1().tolist()]
        rows = [None if index in self.withheld else row for index, row in enumerate(self.counts[:, 0].tolist())]
        return {"confusion": rows, "class_f1": class_f1}

    def merit(self, probe: int) -> tuple[float, float]:
        """Accuracy decides, as in the paper."""
        scores = self.scores(probe)
        return scores.accuracy or 0, scores.weighted_f1 or 0

    def best_probe(self) -> int:
        return max(range(self.counts.shape[1]), key=self.merit)
