"""Carrying out the runs that are not yet done. One that fails does not stop the others."""

import logging
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from fedcc.data.progress import progress
from fedcc.errors import FedccError
from fedcc.report.terminal import printable
from fedcc.study.estimate import Estimator
from fedcc.study.runs import Run

log = logging.getLogger(__name__)

Failures = dict[Path, str]
"""Why each run that failed did so, by its folder."""


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds, -1))


def forecast(runs: Sequence[Run]) -> tuple[list[tuple[Run, float]], Failures]:
    """The runs to do, each with its expected seconds; and those that cannot start."""
    waiting = [run for run in runs if not run.folder.is_finished()]
    log.info("%d of %d runs are done.%s", len(runs) - len(waiting), len(runs), " Timing the rest..." * bool(waiting))
    estimator, expected, failures = Estimator(), [], {}
    for run in progress(waiting, "Timing", "runs"):
        try:
            expected.append((run, estimator.seconds(run)))
        except (FedccError, RuntimeError, MemoryError) as error:  # torch's out of memory is a RuntimeError
            failures[run.folder.path] = str(error)
            log.info("%s", printable(f"Cannot start {run.name}: {error}"))
    if expected:
        total = _duration(sum(seconds for _, seconds in expected))
        log.info("Expected time on this machine: about %s for %d runs.", total, len(expected))
    return expected, failures


def conduct(expected: Sequence[tuple[Run, float]], job: Path, sites: Path) -> Failures:
    failures, taken, foreseen = {}, 1.0, 1.0
    for number, (run, seconds) in enumerate(expected):
        left = _duration(sum(seconds for _, seconds in expected[number:]) * taken / foreseen)
        log.info("%s", printable(f"\nRun {number + 1}/{len(expected)}: {run.name}. About {left} left in the study."))
        started = time.monotonic()
        if failure := run.execute(job, sites):
            failures[run.folder.path] = failure
            log.info("%s", printable(f"FAILED: {run.name}: {failure}"))
        else:
            taken, foreseen = taken + time.monotonic() - started, foreseen + seconds
    return failures
