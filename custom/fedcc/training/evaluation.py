"""Scoring a model's answers against a split's labels, with patient-level bootstrap intervals."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedcc.data.records import Frame
from fedcc.training.confusion import Confusion, PlaneIntervals
from fedcc.training.metrics import Bounds, Intervals, Tally, match

RESAMPLES = 1000

Counts = Tally | Confusion
"""A split's results, in a form that says nothing of single frames and adds up across sites."""


class Detections(NamedTuple):
    """One frame's detections, best first. A classifier gives no box, and one class and score for each probe."""

    boxes_xyxy: np.ndarray
    """As fractions of the frame."""
    scores: np.ndarray
    classes: np.ndarray


class Outcome(NamedTuple):
    frame: Frame
    found: Detections

    def overlaps(self) -> np.ndarray:
        """The IoU of (detections, true boxes), whatever their classes."""
        found, true = self.found.boxes_xyxy[:, None], np.reshape(self.frame.boxes_xyxy, (1, -1, 4))
        sides = np.minimum(found[..., 2:], true[..., 2:]) - np.maximum(found[..., :2], true[..., :2])
        common = sides.clip(min=0).prod(-1)
        return common / (sum((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (found, true)) - common)


def drop_detections(outcomes: Iterable[Outcome], classes: Sequence[int]) -> list[Outcome]:
    """Where a site does not label a class, a box of it is neither right nor wrong. A classifier's answer stays."""

    def drop(outcome: Outcome) -> Outcome:
        is_kept = ~np.isin(outcome.found.classes, classes)
        return outcome._replace(found=Detections(*(part[is_kept] for part in outcome.found)))

    return [outcome if outcome.frame.is_plane else drop(outcome) for outcome in outcomes]


def count_box_confusions(outcomes: Iterable[Outcome], thresholds: Sequence[float]) -> np.ndarray:
    """(true class, detected class) counts at IoU 0.5. The last row has false boxes, and the last column missed ones.

    Boxes are matched within their class first, as for the scores, and the remaining ones across classes.
    """
    matrix = np.zeros((len(thresholds) + 1,) * 2, np.int64)
    for outcome in outcomes:
        is_kept = outcome.found.scores >= np.take(thresholds, outcome.found.classes)
        iou, classes = outcome.overlaps()[is_kept], outcome.found.classes[is_kept]
        true_classes = np.array(outcome.frame.classes, np.int64)
        owners = match(iou, classes, true_classes)[:, 0]
        is_free = (owners < 0)[:, None] & ~np.isin(np.arange(len(true_classes)), owners)
        owners = np.maximum(owners, match(iou * is_free, np.zeros_like(classes), np.zeros_like(true_classes))[:, 0])
        np.add.at(matrix, (np.append(true_classes, -1)[owners], classes), 1)
        np.add.at(matrix[:, -1], np.delete(true_classes, owners[owners >= 0]), 1)
    return matrix


def tally_of(outcomes: Iterable[Outcome], classes: int) -> Tally:
    tally = Tally.empty(classes)
    for one in outcomes:
        tally.add_frame(one.overlaps(), one.found.scores, one.found.classes, np.array(one.frame.classes, np.int64))
    return tally


def counts_of(outcomes: Sequence[Outcome], classes: int) -> Counts:
    if not outcomes[0].frame.is_plane:
        return tally_of(outcomes, classes)
    probes = np.arange(len(outcomes[0].found.classes))
    counts = np.zeros((classes, len(probes), classes), np.int64)
    for one in outcomes:
        counts[one.frame.classes[0], probes, one.found.classes] += 1
    return Confusion(counts)


def scores_of(counts: Counts, threshold: float | Sequence[float]) -> dict[str, Any]:
    return (counts.scores() if isinstance(counts, Confusion) else counts.scores(threshold)).model_dump()


def compute_score_set(
    counts: Counts, classes: Sequence[str], thresholds: Sequence[float], probe: int = 0
) -> dict[str, Any]:
    """The overall scores, the scores by class name, and the names of the withheld classes, as JSON holds them."""
    overall, by_class = (
        (counts.scores(probe), counts.compute_class_scores(probe))
        if isinstance(counts, Confusion)
        else (counts.scores(thresholds), counts.compute_class_scores(thresholds))
    )
    return {
        **overall.model_dump(),
        "classes": {name: scores.model_dump() for name, scores in zip(classes, by_class, strict=True)},
        "withheld": [classes[index] for index in sorted(counts.withheld)],
    }


def resampled_counts(outcomes: Sequence[Outcome], classes: int) -> Iterator[Counts]:
    """Counts of patients drawn with replacement, since one patient's frames are far from independent.

    The draws depend on the patients alone, so two models' resamples of one split are paired.
    """
    patients = defaultdict(list)
    for outcome in outcomes:
        patients[outcome.frame.patient].append(outcome)
    entries = []
    for number, patient in enumerate(sorted(patients)):
        own = counts_of(patients[patient], classes)
        counts = own.flat()
        (filled,) = counts.nonzero()
        entries.append((np.full(len(filled), number), filled, counts[filled]))
    owners, places, values = map(np.concatenate, zip(*entries, strict=True))
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES):
        drawn = np.bincount(random.integers(len(patients), size=len(patients)), minlength=len(patients))
        yield own.from_flat(np.bincount(places, values * drawn[owners], len(counts)), classes)


def bounds(values: Sequence[float]) -> Bounds:
    """The 95% percentile interval."""
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def intervals_of(
    outcomes: Sequence[Outcome], classes: int, threshold: float | Sequence[float]
) -> Intervals | PlaneIntervals | None:
    """None unless two patients have a true box. Resamples with no true box have no score, and are left out."""
    if len({one.frame.patient for one in outcomes if one.frame.classes}) < 2:
        return None
    scores = [scores_of(one, threshold) for one in resampled_counts(outcomes, classes) if one.truths.any()]
    kind = PlaneIntervals if outcomes[0].frame.is_plane else Intervals
    return kind(**{name: bounds([one[name] for one in scores]) for name in scores[0]})
