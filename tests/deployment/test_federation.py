"""One provisioned federation over mutual TLS on loopback, with two hospitals that hold files named after patients."""

import json
import re
import signal
import zipfile

import pytest
import yaml
from deployment.harness import Federation, console, files_that_hold, is_alive, train_through_console, wait_for
from deployment.projects import ADMIN, PATIENT, SITES, patient_site, tiny_job, write_project, write_yaml

from fedcc.cli.main import main
from fedcc.flare.deploy.provision import provision, read_project
from fedcc.models.model_file import read_model
from fedcc.models.tensors import tensor_kind


@pytest.fixture(scope="module")
def kits(tmp_path_factory):
    root = tmp_path_factory.mktemp("federation")
    project = write_project(root, site=patient_site)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        federation = Federation(root, provision(read_project(project), root / "kits", project)[0])
    yield federation
    for name in list(federation.services):
        federation.kill(name)


@pytest.fixture
def federation(kits):
    """With every service running, whatever the test before has killed."""
    for name in ("localhost", *SITES):
        if name not in kits.services:
            kits.start(name)
    return kits


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def assert_finished(run, rounds):
    assert metrics(run)["status"] == "finished"
    assert [sorted(one["sites"]) for one in metrics(run)["rounds"]] == [list(SITES)] * rounds
    assert {tensor_kind(name) for name in read_model(run / "model.safetensors").tensors} == {"lora", "head"}


def trained_rounds(federation, site, run):
    return [line["round"] for line in federation.audit(site, run) if line["task"] == "train"]


def test_preflight_passes(federation, capsys):
    assert main(["preflight", str(federation.kits / "chieti")]) == 0
    passed = re.findall(r"^ok +(\w+)", capsys.readouterr().out, re.MULTILINE)
    assert passed == ["software", "settings", "data", "weights", "device", "training", "certificate", "server"]


def test_console_trains_and_downloads_but_reads_nothing_of_a_site(federation):
    def ask_the_site(job_id):
        wait_for(lambda: (federation.kits / "chieti/fedcc/audit.jsonl").exists())
        commands = [
            f"configure_job_log {job_id} client chieti DEBUG",
            f"show_errors {job_id} client chieti",
            "configure_site_log client chieti DEBUG",
            "ls chieti local",
            "tail chieti log.txt",
            "report_env chieti",
        ]
        answers = console(federation.admin, *commands, f"show_stats {job_id} server")
        assert answers.count("not authorized") >= len(commands), answers
        assert "site.yaml" not in answers and "successfully" not in answers

    run = train_through_console(federation.admin, while_running=ask_the_site)
    assert_finished(run, rounds=2)
    for site in SITES:
        assert [line["task"] for line in federation.audit(site, run)] == ["check", "train", "train", "validate", "test"]
    assert "Traceback" not in (federation.root / "localhost.log").read_text()
    assert (federation.server / "jobs" / (run / "run_id").read_text()).is_dir()


def test_job_with_code_for_the_sites_is_refused(federation, run, tmp_path):
    job = tiny_job(tmp_path / "job")
    (job / "site/custom").mkdir()
    (job / "site/custom/extra.py").write_text("print('hello')\n")
    with federation.submit(run, job=job) as submit:
        assert submit.exit_code() == 1
        assert all(f"{site}: " in submit.output for site in SITES) and "BYOC not permitted" in submit.output
        assert submit.output.count("Submitted job") == 1
    assert not list(federation.kits.glob("*/*/app_chieti/custom"))


def test_without_its_filter_a_job_gets_no_backbone_and_a_crash_names_no_patient(federation, run, tmp_path):
    """Both sites pass the check. Then chieti takes its permission back, and one of foggia's files is damaged."""
    job = tiny_job(tmp_path / "job", adaptation="full", quorum=1)
    config = job / "site/config/config_fed_client.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"task_result_filters": []}))
    files = {site: federation.kits / site / "local/site.yaml" for site in SITES}
    label = next((federation.root / "site_configs/foggia/export/labels/train").glob(f"{PATIENT}*"))
    originals = {file: file.read_bytes() for file in (*files.values(), label)}
    changes = {
        "chieti": lambda: files["chieti"].write_bytes(originals[files["chieti"]]),
        "foggia": lambda: label.write_text("not a box\n"),
    }

    def all_changed():
        for site in [site for site in changes if federation.audit(site, run)]:
            changes.pop(site)()
        return not changes

    try:
        for file in files.values():
            share = {"tensors": ["lora", "head", "backbone"], "max_reply_mb": 100}
            write_yaml(file, yaml.safe_load(file.read_text()) | {"share": share})
        with federation.submit(run, job=job) as submit:
            submit.until(all_changed)
            assert submit.exit_code() == 1
    finally:
        for file, content in originals.items():
            file.write_bytes(content)

    assert "round 1 needs" in submit.output and submit.output.count("Submitted job") == 1
    assert "chieti [tensors]" in submit.output and "foggia [data]" in submit.output
    assert [line["tensors"] for line in federation.audit("chieti", run)] == [[], []]
    assert not list(run.rglob("*.safetensors")) and not federation.has_checkpoint(run, 1)
    assert label.stem in (federation.kits / "foggia/fedcc/errors.log").read_text()
    assert PATIENT not in submit.output + (federation.root / "localhost.log").read_text()
    assert files_that_hold(PATIENT, federation.server, federation.admin, run) == []
    assert federation.kits / "foggia/fedcc/errors.log" in files_that_hold(PATIENT, federation.kits / "foggia")


def test_the_leak_scanner_finds_a_patient_in_a_name_a_file_and_an_archive(tmp_path):
    leaks = [tmp_path / f"{PATIENT}.png", tmp_path / "nested/log.txt", tmp_path / "workspace"]
    leaks[1].parent.mkdir()
    leaks[0].touch()
    leaks[1].write_text(f"cannot read {PATIENT}_01.png")
    with zipfile.ZipFile(leaks[2], "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.txt", f"{PATIENT} " * 100)
    (tmp_path / "clean.txt").write_text("Patient1")
    assert PATIENT.encode() not in leaks[2].read_bytes()
    assert sorted(files_that_hold(PATIENT, tmp_path)) == sorted(leaks)


def test_cached_frames_do_not_outlive_a_job(federation, run):
    features = {site: federation.kits / site / "fedcc/features" for site in SITES}
    with federation.submit(run, rounds=500, head_rounds=499) as submit:
        submit.until(lambda: all(any(directory.glob("*/*/*.safetensors")) for directory in features.values()))
        federation.kill("foggia")
        job_id = re.search(r"Submitted job (\S+)", submit.output)[1]
        console(federation.admin, f"abort_job {job_id}", "y")
        wait_for(lambda: not features["chieti"].exists(), seconds=90)
    assert features["foggia"].exists()
    federation.start("foggia")
    wait_for(lambda: not features["foggia"].exists(), seconds=90)


@pytest.mark.slow
def test_site_killed_mid_round_and_back_later(federation, run):
    with federation.submit(run, rounds=3, silence_timeout_minutes=0.4) as submit:
        submit.until(lambda: federation.has_checkpoint(run, 1))
        federation.kill("foggia")
        submit.until_it_says("Submitting it again (1 of 5)")
        assert "foggia has gone silent" in submit.output
        assert metrics(run)["rounds"] and not (run / "model.safetensors").exists()
        federation.start("foggia")
        assert submit.exit_code() == 0
        assert "Resuming after round" in submit.output and re.search(r"Round 1/3.* left", submit.output)
    assert_finished(run, rounds=3)
    assert trained_rounds(federation, "chieti", run).count(1) == 1


@pytest.mark.slow
def test_site_job_process_killed(federation, run):
    """As the kernel does when memory runs out. FLARE itself fails the job."""
    with federation.submit(run, rounds=3) as submit:
        submit.until(lambda: federation.has_checkpoint(run, 1))
        for process in federation.job_processes("foggia"):
            process.kill()
        assert submit.exit_code() == 0
        assert "a site's process died" in submit.output and submit.output.count("Submitted job") == 2
    assert_finished(run, rounds=3)
    assert trained_rounds(federation, "chieti", run).count(1) == 1


@pytest.mark.slow
def test_quorum_goes_on_without_a_killed_site_and_a_full_run_gives_up(federation, run, tmp_path):
    with federation.submit(run, rounds=3, quorum=1, silence_timeout_minutes=0.4) as submit:
        submit.until(lambda: federation.has_checkpoint(run, 1))
        federation.kill("foggia")
        assert submit.exit_code() == 0
        assert "goes on with 1 of 2 sites" in submit.output and submit.output.count("Submitted job") == 1
    assert list(metrics(run)["rounds"][-1]["sites"]) == ["chieti"]

    with federation.submit(tmp_path / "full", "--wait=0.7") as submit:
        assert submit.exit_code() == 1
        assert "foggia did not connect" in submit.output
    assert "SUBMITTED" not in console(federation.admin, "list_jobs")
    with federation.submit(tmp_path / "full", "--resume") as submit:
        federation.start("foggia")
        assert submit.exit_code() == 0


@pytest.mark.slow
def test_server_killed(federation, run):
    with federation.submit(run, rounds=3) as submit:
        submit.until(lambda: federation.has_checkpoint(run, 1))
        federation.kill("localhost")
        submit.until_it_says("Lost the server")
        federation.start("localhost")
        assert submit.exit_code() == 0
        assert "the server was restarted" in submit.output and "Resuming after round" in submit.output
    assert_finished(run, rounds=3)
    assert trained_rounds(federation, "chieti", run).count(1) == 1
    assert "RUNNING" not in console(federation.admin, "list_jobs")


@pytest.mark.slow
def test_coordinators_terminal_closed(federation, run):
    with federation.submit(run) as submit:
        submit.until_it_says("Submitted job")
        submit.process.send_signal(signal.SIGHUP)
        assert submit.exit_code() != 0
    with federation.submit(run, "--resume", seed=1) as submit:
        assert submit.exit_code() == 1 and "seed was 0 and is now 1" in submit.output
    with federation.submit(run, "--resume") as submit:
        assert submit.exit_code() == 0
        assert "Following job" in submit.output and "Submitted job" not in submit.output
    assert_finished(run, rounds=2)


@pytest.mark.slow
def test_aborted_job_is_not_submitted_again(federation, run):
    with federation.submit(run, rounds=30) as submit:
        submit.until_it_says("Round 1/")
        job_id = re.search(r"Submitted job (\S+)", submit.output)[1]
        console(federation.admin, f"abort_job {job_id}", "y")
        assert submit.exit_code() == 1
        assert "aborted" in submit.output and submit.output.count("Submitted job") == 1
    assert metrics(run)["status"] == "failed" and metrics(run)["rounds"]


def test_console_stops_the_federation(federation):
    wait_for(lambda: "RUNNING" not in console(federation.admin, "list_jobs"), pause=2)
    jobs = [process for name in federation.services for process in federation.job_processes(name)]
    console(federation.admin, "shutdown all", ADMIN)
    for name in list(federation.services):
        assert federation.services.pop(name).process.wait(60) == 0
    wait_for(lambda: not any(map(is_alive, jobs)), seconds=30)
