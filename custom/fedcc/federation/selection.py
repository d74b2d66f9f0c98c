"""Scores per site, their mean and pooled, overall and by class; and which round's model is the best."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from fedcc.models.model_file import ModelCard
from fedcc.settings.base import Settings
from fedcc.training.confusion import Confusion, PlaneClassScores, PlaneScores
from fedcc.training.evaluation import Counts, compute_score_set
from fedcc.training.metrics import Scores

DEFAULT_MIN_MAP50 = 0.1
DEFAULT_MIN_GAIN_OVER_CHANCE = 0.2
"""For a classifier: this share of the distance from the weighted F1 of guessing to 1."""


class DetectionScoreSet(Scores):
    classes: dict[str, Scores]
    withheld: list[str]


class PlaneScoreSet(PlaneScores):
    classes: dict[str, PlaneClassScores]
    withheld: list[str]


class DetectionScores(Settings):
    threshold: float
    """The best single threshold for all classes."""
    thresholds: dict[str, float]
    """By class. Precision, recall and F1 are at these."""
    sites: dict[str, DetectionScoreSet]
    mean: DetectionScoreSet
    """Over the sites that have true boxes."""
    pooled: DetectionScoreSet


class ClassifierScores(Settings):
    probe: int
    """Its index among the settings' probes."""
    sites: dict[str, PlaneScoreSet]
    mean: PlaneScoreSet
    pooled: PlaneScoreSet


SplitScores = DetectionScores | ClassifierScores


def pool(counts: Iterable[Any]) -> Counts:
    first, *others = counts
    return type(first).pooled([first, *others])


def _average(score_sets: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each score's mean over the sets that have it. A class is withheld if it is withheld in all."""
    mean: dict[str, Any] = {}
    for key, first in score_sets[0].items():
        values = [scores[key] for scores in score_sets if scores[key] is not None]
        if key == "withheld" and isinstance(first, list):
            mean[key] = [name for name in first if all(name in names for names in values)]
        else:
            mean[key] = _average(values) if isinstance(first, dict) else fmean(values) if values else None
    return mean


def split_scores(counts: Mapping[str, Any], classes: Sequence[str], card: ModelCard | None = None) -> SplitScores:
    """Of the best probe; or at the thresholds of `card`, and without one at those with the best pooled F1."""
    pooled = pool(counts.values())
    if isinstance(pooled, Confusion):
        probe, thresholds = pooled.best_probe(), list[float]()
    else:
        probe, thresholds = 0, list(card.get_class_thresholds()) if card else pooled.find_class_thresholds()
    sites = {site: compute_score_set(one, classes, thresholds, probe) for site, one in counts.items()}
    sets: dict[str, Any] = {
        "sites": sites,
        "mean": _average(list(sites.values())),
        "pooled": compute_score_set(pooled, classes, thresholds, probe),
    }
    if isinstance(pooled, Confusion):
        return ClassifierScores(probe=probe, **sets)
    threshold = card.finished_threshold() if card else pooled.best_threshold()
    return DetectionScores(threshold=threshold, thresholds=dict(zip(classes, thresholds, strict=True)), **sets)


def get_default_min_score(pooled: Counts) -> float:
    """The default of `min_validation_score`."""
    if not isinstance(pooled, Confusion):
        return DEFAULT_MIN_MAP50
    chance = pooled.compute_chance_score()
    return chance + DEFAULT_MIN_GAIN_OVER_CHANCE * (1 - chance)


def best_round(validations: Mapping[int, Mapping[str, Counts]], earliest: bool = False) -> int:
    """The round with the highest pooled mAP50 and then mAP50-95, or accuracy and then weighted F1.

    Of equals it is the latest, or the `earliest`. Rounds are compared on the sites that validated all of them:
    one must not win because a hard site was away.
    """
    common = set.intersection(*(set(counts) for counts in validations.values()))

    def merit(round_: int) -> tuple[float, float]:
        counts = validations[round_]
        pooled = pool(counts[site] for site in common or counts)
        if isinstance(pooled, Confusion):
            return pooled.merit(pooled.best_probe())
        scores = pooled.scores(0.5)
        return scores.map50 or 0, scores.map50_95 or 0

    return max(sorted(validations, reverse=not earliest), key=merit)
