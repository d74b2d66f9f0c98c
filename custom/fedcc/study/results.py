"""A study's table: for each cell, the test scores by site and on average, over the seeds that have finished."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from fedcc.data.progress import progress
from fedcc.errors import FedccError
from fedcc.report.tables import score_columns
from fedcc.study.conduct import Failures
from fedcc.study.grid import Cell, Study
from fedcc.study.outcomes import run_outcomes
from fedcc.study.runs import Run
from fedcc.training.evaluation import Outcome, bounds, counts_of, resampled_counts, scores_of

AVERAGE = "AVG"


class Spread(NamedTuple):
    mean: float
    sd: float | None
    """Over the seeds, if there are several."""

    @classmethod
    def of(cls, values: Sequence[float | None]) -> Spread | None:
        known = [value for value in values if value is not None]
        return cls(fmean(known), stdev(known) if len(known) > 1 else None) if known else None


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, resampled: np.ndarray) -> Interval | None:
        """From the value itself, followed by that of each resample."""
        others = resampled[1:][~np.isnan(resampled[1:])]
        return cls(float(resampled[0]), *bounds(others.tolist())) if len(others) else None


@dataclass
class Row:
    cell: Cell
    seeds: list[list[Run]]
    """The runs of each seed whose runs have all finished."""
    failure: str | None
    scores: dict[tuple[str, str], Spread | None] = field(default_factory=dict)
    """By the titles of the measure and the site."""
    trainable: int = 0
    bytes_up: int = 0
    """From one site in one round."""
    probes: str = ""
    pooled: Interval | None = None
    """The first measure, on all sites' frames together."""
    difference: Interval | None = None
    """From the first row's, on the same resamples of the patients."""


@dataclass(frozen=True)
class Results:
    title: str
    rows: list[Row]
    sites: list[str]
    phantom: bool

    @property
    def axes(self) -> list[str]:
        return list(self.rows[0].cell.labels)

    @property
    def columns(self) -> list[tuple[str, str]]:
        return list(dict.fromkeys(column for row in self.rows for column in row.scores))

    @property
    def headline(self) -> str:
        return next(iter(score_columns(self.rows[0].cell.settings.task).values()))

    def best(self, column: tuple[str, str]) -> float:
        return max((score.mean for row in self.rows if (score := row.scores.get(column))), default=0)


def _site_scores(metrics: dict[str, Any]) -> dict[str, dict[str, float | None]]:
    """By site and by the measure's title."""
    settings, sites = metrics["settings"], metrics["test"]["sites"]
    titles = {key: title for key, title in score_columns(settings["task"]).items() if key != "map50_95"}
    scores = {site: {title: values[key] for key, title in titles.items()} for site, values in sites.items()}
    for site, planes in metrics.get("planes", {}).get("sites", {}).items():
        scores[site] |= {f"F1 {name}": f1 for name, f1 in zip(settings["classes"], planes["class_f1"], strict=True)}
    return scores


def _fill_scores(row: Row, sites: Sequence[str]) -> None:
    metrics = [[run.folder.read_metrics() for run in runs] for runs in row.seeds]
    by_seed = [{site: scores for one in seed for site, scores in _site_scores(one).items()} for seed in metrics]
    for title in next(iter(by_seed[0].values())):
        values = [[seed.get(site, {}).get(title) for site in sites] for seed in by_seed]
        for site, column in zip(sites, zip(*values, strict=True), strict=True):
            row.scores[title, site] = Spread.of(column)
        if len(sites) > 1:
            row.scores[title, AVERAGE] = Spread.of([(mean := Spread.of(seed)) and mean.mean for seed in values])
    first = metrics[0][0]
    row.trainable, row.bytes_up = first["parameters"]["trainable"], max(one["bytes_up"] for one in first["rounds"])
    probes = (one["probe"] for seed in metrics for one in seed if one.get("probe"))
    chosen = (
        f"{one['blocks']}, {one['rate'] or first['settings']['learning_rate']:g}, {one['loss']}" for one in probes
    )
    row.probes = "; ".join(dict.fromkeys(chosen))


def resampled_headline(outcomes: Sequence[Outcome], classes: int) -> np.ndarray:
    """The first measure: of the outcomes themselves, and then of each resample of their patients."""
    counts = [counts_of(outcomes, classes), *resampled_counts(outcomes, classes)]
    return np.array([next(iter(scores_of(one, 0.5).values())) for one in counts], float)


def _mean_over_seeds(row: Row) -> np.ndarray:
    seeds = []
    for runs in row.seeds:
        outcomes = [one for run in runs for one in run_outcomes(run)]
        classes = len(runs[0].folder.read_metrics()["settings"]["classes"])
        seeds.append(resampled_headline(outcomes, classes))
    return np.mean(seeds, 0)


def gather(study: Study, runs: Sequence[Run], failures: Failures) -> Results:
    sites, rows = list(dict.fromkeys(site for run in runs for site in run.sites)), []
    first, phantom = None, False
    for cell in progress(study.cells, "Comparing", "cells"):
        own = [run for run in runs if run.cell is cell]
        seeds = [[run for run in own if run.seed == seed] for seed in study.seeds]
        failure = next((failures[run.folder.path] for run in own if run.folder.path in failures), None)
        rows.append(row := Row(cell, [one for one in seeds if all(run.folder.is_finished() for run in one)], failure))
        if not row.seeds:
            continue
        phantom = row.seeds[0][0].folder.read_metrics()["phantom"]
        _fill_scores(row, sites)
        try:
            resampled = _mean_over_seeds(row)
        except FedccError as error:  # the frames or the weights have gone since the run
            row.failure = f"no interval: {error}"
            continue
        row.pooled = Interval.of(resampled)
        if row is rows[0]:
            first = resampled
        elif first is not None:
            row.difference = Interval.of(resampled - first)
    return Results(study.title, rows, sites, phantom)
