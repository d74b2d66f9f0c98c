"""A statistics run: the FedCC paper's Tables 1 and 2, from each site's aggregates."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fedcc.data.summary import INTENSITY_BINS
from fedcc.federation.exchange import Exchange, agree_on_phantom
from fedcc.federation.messages import Request
from fedcc.federation.replies import StatisticsReply
from fedcc.federation.run_folder import RunFolder, Status
from fedcc.settings.job import JobSettings


def wasserstein_distance(first: Sequence[float], second: Sequence[float]) -> float:
    """In grey levels, between two intensity histograms: the area between their cumulative shares."""
    return float(np.abs(np.cumsum(first) - np.cumsum(second)).sum() * 256 / INTENSITY_BINS)


def run_statistics(run_id: str, settings: JobSettings, folder: RunFolder, exchange: Exchange) -> None:
    answers = exchange.ask("statistics", StatisticsReply, Request(run_id=run_id, settings=settings), {})
    phantom = agree_on_phantom({site: answer.reply.phantom for site, answer in answers.items()})
    sites = {site: answer.reply.statistics for site, answer in answers.items()}
    histograms = {site: one.intensity_histogram for site, one in sites.items() if one.intensity_histogram}
    distances = [
        {"sites": [first, second], "grey_levels": wasserstein_distance(histograms[first], histograms[second])}
        for first, second in combinations(histograms, 2)
    ]
    statistics = {site: one.model_dump() for site, one in sites.items()}
    folder.write_metrics(
        Status(status="finished"),
        {
            **exchange.describe(),
            "phantom": phantom,
            "classes": settings.classes,
            "statistics": statistics,
            "wasserstein": distances,
        },
    )
