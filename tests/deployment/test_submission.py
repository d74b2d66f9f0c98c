"""When `fedcc submit` tries again, and when it gives up, against a scripted server."""

from types import SimpleNamespace

import pytest
from deployment.projects import REPO, SITES

from fedcc.errors import FedccError
from fedcc.federation.run_folder import RunFolder, Status
from fedcc.flare.deploy import submission
from fedcc.settings.job import JobSettings

FAILED = "FINISHED:EXECUTION_EXCEPTION"
NOT_STARTED = "FINISHED:FAILED_TO_RUN"
FINISHED = Status(status="finished")
PASSING = Status(status="failed", failure="foggia has gone silent", transient=True)
LASTING = Status(status="failed", failure="foggia [data]")


class ScriptedAdmin:
    """Each job has FLARE's status, and the workflow's verdict or the sites' answers to its deployment."""

    kit = SimpleNamespace(sites=list(SITES))
    patience_seconds = 0.02

    def __init__(self, *jobs, absent=()):
        self.jobs, self.absent, self.submitted, self.aborted = jobs, list(absent), [], []

    def latest_job(self, name_suffix):
        return None

    def absent_sites(self):
        return self.absent

    def submit(self, job):
        self.submitted.append((job / "server/config/launch.json").read_text())
        return str(len(self.submitted))

    def _job(self, job_id):
        return self.jobs[min(int(job_id), len(self.jobs)) - 1]

    def meta(self, job_id):
        status, detail = self._job(job_id)
        return {"status": status} | ({"job_deploy_detail": detail} if status == NOT_STARTED else {"start_time": "now"})

    def log_lines(self, job_id):
        return None

    def abort(self, job_id):
        self.aborted.append(job_id)

    def download(self, job_id, folder):
        if verdict := self._job(job_id)[1]:
            RunFolder(folder / "run").write_metrics(verdict, {})
        return folder


@pytest.fixture
def complete(tmp_path, monkeypatch):
    for name in ("POLL_SECONDS", "STRAGGLER_SECONDS", "WORKFLOW_SILENCE_SECONDS"):
        monkeypatch.setattr(submission, name, 0)

    def complete(admin, **settings):
        job, run = REPO / "jobs/fedcc_fedavg", RunFolder(tmp_path)
        submission.Submission(admin, job, JobSettings(**settings), run).complete(retries=2)
        assert run.is_finished()

    return complete


@pytest.mark.parametrize(
    "fault",
    [
        (FAILED, PASSING),
        (FAILED, None),
        ("FINISHED:COMPLETED", Status(status="running")),
        ("FINISHED:ABANDONED", None),
        (NOT_STARTED, ["server: OK", "foggia: no reply (deployment timeout)"]),
        ("RUNNING", None),
    ],
)
def test_passing_faults_are_retried_with_the_same_run_but_not_for_ever(complete, fault):
    admin = ScriptedAdmin(fault)
    with pytest.raises(FedccError):
        complete(admin)
    assert len(admin.submitted) == 3

    admin = ScriptedAdmin(fault, fault, ("FINISHED:ABNORMAL", FINISHED))
    complete(admin)
    assert len(admin.submitted) == 3 and len(set(admin.submitted)) == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((FAILED, LASTING), r"foggia \[data\]"),
        (("FINISHED:ABORTED", PASSING), "aborted"),
        ((NOT_STARTED, ["server: OK", "foggia: BYOC not permitted"]), "foggia: BYOC"),
        (("SUBMITTED", None), "could not start"),
    ],
)
def test_lasting_faults_are_not_retried(complete, tmp_path, fault, message):
    admin = ScriptedAdmin(fault)
    with pytest.raises(FedccError, match=message):
        complete(admin)
    assert len(admin.submitted) == 1 and bool(admin.aborted) == (fault[0] == "SUBMITTED")
    assert RunFolder(tmp_path).read_status().status == "failed"


def test_an_absent_site_is_named_unless_the_quorum_can_do_without_it(complete):
    admin = ScriptedAdmin(("FINISHED:COMPLETED", FINISHED), absent=["foggia"])
    with pytest.raises(FedccError, match="foggia did not connect"):
        complete(admin)
    assert not admin.submitted
    complete(admin, quorum=1)
