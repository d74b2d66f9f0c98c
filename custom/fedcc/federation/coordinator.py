"""Carry out a job in a run folder, over any transport, and leave the folder saying how it ended."""

import logging
from contextlib import suppress

from filelock import FileLock, Timeout

from fedcc.errors import FedccError
from fedcc.federation.exchange import Exchange, RunError
from fedcc.federation.final_test import run_evaluation
from fedcc.federation.run_folder import RunFolder, Status
from fedcc.federation.statistics_run import run_statistics
from fedcc.federation.training_run import LowScoreError, TrainingRun
from fedcc.report.tables import results_table
from fedcc.settings.job import JobSettings

log = logging.getLogger(__name__)
LOCK_WAIT_SECONDS = 30


def coordinate(run_id: str, settings: JobSettings, folder: RunFolder, exchange: Exchange) -> None:
    """Start the run, or go on from its checkpoints. Every failure of an attempt is raised as a `RunError`."""
    try:
        with FileLock(folder.path / ".lock", timeout=LOCK_WAIT_SECONDS):
            folder.refuse_other_federation(exchange.mode, exchange.sites)
            if not folder.is_finished():
                _attempt(run_id, settings, folder, exchange)
    except Timeout:
        raise RunError("another process is still working on this run; stop it first") from None
    log.info("%s\nThe run folder has the report, report.html.", results_table(folder.read_metrics()))


def _attempt(run_id: str, settings: JobSettings, folder: RunFolder, exchange: Exchange) -> None:
    try:
        folder.write_metrics(Status(status="running"), folder.read_metrics())
        match settings.task:
            case "statistics":
                run_statistics(run_id, settings, folder, exchange)
            case "evaluation":
                run_evaluation(run_id, settings, folder, exchange)
            case "detection" | "planes":
                TrainingRun(run_id, settings, folder, exchange).run()
        folder.write_report()
    except Exception as error:
        if isinstance(error, RunError):
            failure = error
        elif isinstance(error, FedccError):
            failure = RunError(str(error))
        elif isinstance(error, OSError):
            failure = RunError(f"cannot write the run folder: {error.strerror}; cure that, then use --resume")
        else:
            log.exception("Unexpected failure")
            failure = RunError(f"unexpected {type(error).__name__}: {error}")
        with suppress(OSError):  # the disk may be full
            status = Status(status="failed", failure=str(failure), transient=failure.transient)
            folder.write_metrics(status, folder.read_metrics())
            if isinstance(failure, LowScoreError):
                folder.write_report()
        raise failure from None
