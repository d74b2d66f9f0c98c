"""Seeing a run through on a provisioned federation, as one FLARE job or, after faults, as several."""

import logging
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nvflare.apis.job_def import RunStatus

from fedcc.atomic import write_atomically
from fedcc.federation.exchange import RunError
from fedcc.federation.history import refuse_changes
from fedcc.federation.job_folder import MODEL_FILE
from fedcc.federation.run_folder import RunFolder, Status
from fedcc.flare.deploy.admin import Admin
from fedcc.flare.job import DOWNLOADED_LOG, DOWNLOADED_RUN, META_SETTINGS, Launch, render_job
from fedcc.report.tables import results_table
from fedcc.settings.job import JobSettings

log = logging.getLogger(__name__)

POLL_SECONDS = 2
STRAGGLER_SECONDS = 30
"""How long a quorum waits for the other sites. FLARE lets no site join a job that has started."""
WORKFLOW_SILENCE_SECONDS = 180


def _has_ended(meta: dict[str, Any]) -> bool:
    return bool(meta["status"].startswith("FINISHED"))


def _flare_failure(meta: dict[str, Any]) -> RunError:
    """Why FLARE ended a job whose workflow left no verdict."""
    status = meta["status"]
    if status == RunStatus.ABANDONED:
        return RunError("the server was restarted", transient=True)
    if status == RunStatus.FAILED_TO_RUN:
        faults = [line for line in meta.get("job_deploy_detail", []) if ": " in line and not line.endswith(": OK")]
        refused = any("no reply" not in line for line in faults)
        return RunError(
            ". ".join(["FLARE could not start the job", *faults]).replace("NVFLARE_ERROR: ", ""), not refused
        )
    return RunError(f"FLARE ended the job as {status}; log.txt in the server's kit says why", transient=True)


@dataclass
class Submission:
    admin: Admin
    job: Path
    settings: JobSettings
    run: RunFolder
    _lines_shown: int = field(default=0, init=False)
    _named_absent: set[str] = field(default_factory=set, init=False)

    def complete(self, retries: int) -> None:
        """Follow the run's job if it has one, else submit one. After a passing fault, submit up to `retries` more."""
        if self.run.is_finished():
            log.info("%s", results_table(self.run.read_metrics()))
            return
        job_id = self._reattach()
        for retry in range(1, retries + 2):
            if self.run.is_finished():
                return
            try:
                self._follow(job_id or self._submit())
            except RunError as error:
                failed = Status(status="failed", failure=str(error), transient=error.transient)
                self.run.write_metrics(failed, self.run.read_metrics())
                if not error.transient or retry > retries:
                    raise
                log.warning("The job stopped: %s\nSubmitting it again (%d of %d)", error, retry, retries)
                job_id = None

    def _reattach(self) -> str | None:
        """The run's job that is still alive. What an ended one left is fetched."""
        job_id = self.admin.latest_job(self.run.identity())
        if job_id is None:
            return None
        meta = self.admin.meta(job_id)
        if _has_ended(meta):
            self._fetch(job_id, meta)
            return None
        refuse_changes(JobSettings.model_validate_json(meta[META_SETTINGS]), self.settings)
        log.info("Following job %s, which is still on the server", job_id)
        return job_id

    def _submit(self) -> str:
        with TemporaryDirectory(prefix="fedcc-") as scratch:
            launch = Launch(run_id=self.run.identity())
            rendered = render_job(self.job, Path(scratch, "job"), self.admin.kit.sites, self.settings, launch)
            if self.settings.task == "evaluation":
                for file in filter(Path.exists, (self.run.model_file, self.run.model_name_file)):
                    shutil.copy(file, rendered / "server" / MODEL_FILE.parent)
            self._await_sites()
            job_id = self.admin.submit(rendered)
        self.run.write_metrics(Status(status="running"), self.run.read_metrics())
        log.info("Submitted job %s", job_id)
        return job_id

    def _await_sites(self) -> None:
        sites, patience = self.admin.kit.sites, self.admin.patience_seconds
        started = short_of_quorum = time.monotonic()
        while absent := self.admin.absent_sites():
            now = time.monotonic()
            if len(sites) - len(absent) < (self.settings.quorum or len(sites)):
                short_of_quorum = now
                if now - started > patience:
                    raise self._not_started(absent)
            elif now - short_of_quorum > STRAGGLER_SECONDS:
                return
            self._name_absent(absent)
            time.sleep(POLL_SECONDS)

    def _name_absent(self, absent: list[str]) -> None:
        if set(absent) - self._named_absent:
            log.info("Waiting for %s to connect", ", ".join(absent))
        self._named_absent = set(absent)

    def _not_started(self, absent: list[str]) -> RunError:
        waited = f"the job could not start within {self.admin.patience_seconds / 60:g} minutes"
        if absent:
            return RunError(f"{waited}: {', '.join(absent)} did not connect; run `fedcc preflight` there")
        return RunError(f"{waited}, though all sites are connected; see `list_jobs -d` in the admin console")

    def _follow(self, job_id: str) -> None:
        """Returns once the run is finished."""
        self._lines_shown = 0
        heard = time.monotonic()
        while not _has_ended(meta := self.admin.meta(job_id)):
            absent = self.admin.absent_sites()
            if meta["status"] != RunStatus.RUNNING:
                self._name_absent(absent)
                if time.monotonic() - heard > self.admin.patience_seconds:
                    self.admin.abort(job_id)
                    raise self._not_started(absent)
            elif (lines := self.admin.log_lines(job_id)) is not None:
                heard = time.monotonic()
                self._show(lines)
            elif time.monotonic() - heard > self.admin.patience_seconds + WORKFLOW_SILENCE_SECONDS:
                self.admin.abort(job_id)
                raise RunError("the job is listed as running, but does not answer", transient=True)
            time.sleep(POLL_SECONDS)

        status = self._fetch(job_id, meta)
        if self.run.is_finished():
            return
        if meta["status"] == RunStatus.FINISHED_ABORTED:
            raise RunError("the job was aborted, by an admin or by a site that does not allow one of its classes")
        if status and status.failure:
            raise RunError(status.failure, status.transient)
        raise _flare_failure(meta)

    def _show(self, lines: list[str]) -> None:
        for line in lines[self._lines_shown :]:
            log.info("%s", line)
        self._lines_shown = max(self._lines_shown, len(lines))

    def _fetch(self, job_id: str, meta: dict[str, Any]) -> Status | None:
        """Copy what an ended job left into the run folder. Returns the workflow's verdict, if it gave one."""
        if not meta.get("start_time") or meta["status"] == RunStatus.ABANDONED:
            return None
        with TemporaryDirectory(prefix="fedcc-") as scratch:
            workspace = self.admin.download(job_id, Path(scratch))
            if workspace is None:
                return None
            if (workspace / DOWNLOADED_LOG).exists():
                self._show((workspace / DOWNLOADED_LOG).read_text(encoding="utf-8").splitlines())
            remote = RunFolder(workspace / DOWNLOADED_RUN)
            files = [file for file in remote.path.rglob("*") if file.is_file()]
            # metrics.json comes last, so that a run that says it is finished has its model.
            for file in sorted(files, key=lambda file: file == remote.metrics_file):
                write_atomically(self.run.path / file.relative_to(remote.path), file.read_bytes())
            return remote.read_status()
