"""Real runs of FLARE's simulator."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from tiny import PROJECT, TINY, direct_exchange, open_sites, tiny_settings, write_sites

from fedcc.federation.coordinator import coordinate
from fedcc.federation.job_folder import read_job_settings
from fedcc.federation.run_folder import RunFolder
from fedcc.flare.job import Launch, render_job
from fedcc.flare.processes import kill_tree
from fedcc.models.model_file import read_model
from fedcc.models.tensors import tensors_sha256

BIN = Path(sys.executable).parent
FEDAVG = PROJECT / "jobs/fedcc_fedavg"


def simulate_command(job, folder, **changes):
    assignments = [f"--set={key}={value}" for key, value in {**TINY, "demo": {}, **changes}.items()]
    return [BIN / "fedcc", "simulate", job, "--sites", folder / "site_configs", "--out", folder / "run", *assignments]


def finish(command, folder, timeout=600, **environment):
    options = {"cwd": folder, "env": {**os.environ, **environment}, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as process:
        try:
            output = process.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            kill_tree(process.pid)
            raise
    return process.returncode, output


def faulty_job(folder):
    """The job with `faulty_site`'s Executor and no filter, so that bad updates reach the server."""
    job = Path(shutil.copytree(FEDAVG, folder / "faulty_job"))
    (job / "site/custom").mkdir()
    shutil.copy(Path(__file__).with_name("faulty_site.py"), job / "site/custom")
    executors = [{"tasks": ["*"], "executor": {"path": "faulty_site.FaultyExecutor"}}]
    (job / "site/config/config_fed_client.json").write_text(json.dumps({"format_version": 2, "executors": executors}))
    write_sites(folder / "site_configs", ["faulty", "sound"])
    return job


def test_a_run_killed_and_resumed_gives_the_uninterrupted_model(tmp_path):
    folder = tmp_path / "a name with spaces"
    sites = write_sites(folder / "site_configs", threads=1)  # sums depend on it, and other tests change this process's
    reference, run = RunFolder.create("", tmp_path), RunFolder(folder / "run")
    settings = read_job_settings(FEDAVG).overridden({**TINY, "demo": {}, "rounds": 4})
    coordinate("reference", settings, reference, direct_exchange(open_sites(sites)))

    command = simulate_command(FEDAVG, folder, rounds=4)
    with subprocess.Popen(command) as process:
        deadline = time.monotonic() + 300
        while not run.checkpoint_file(2).exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        kill_tree(process.pid)
    assert run.checkpoint_file(2).exists()
    assert not run.checkpoint_file(4).exists()

    code, output = finish([*command, "--resume", "--set=seed=5"], folder)
    assert code == 1
    assert "seed was 0 and is now 5" in output
    code, output = finish([*command, "--resume"], folder)
    assert code == 0, output
    assert "Resuming after round" in output
    assert "PHANTOM" in output
    for file in ("checkpoints/round_0004.safetensors", "model.safetensors"):
        resumed, whole = (read_model(one.path / file) for one in (run, reference))
        assert tensors_sha256(resumed.tensors) == tensors_sha256(whole.tensors)
    assert run.read_metrics()["test"] == reference.read_metrics()["test"]

    audit = [json.loads(line) for line in (run.sites_path / "south/audit.jsonl").read_text().splitlines()]
    assert [line["task"] for line in audit[-3:]] == ["train", "validate", "test"]
    assert audit[-3]["tensors"] == sorted(read_model(run.model_file).tensors)
    assert audit[-3]["scalars"]["frames"] == 18
    assert list((run.sites_path / "south/models").iterdir())


@pytest.mark.slow
def test_a_quorum_carries_the_run_through_one_sites_faults(tmp_path):
    faults = {1: "nan", 2: "shape", 3: "memory", 4: "slow", 6: "killed"}
    command = simulate_command(faulty_job(tmp_path), tmp_path, rounds=6, quorum=1, round_timeout_minutes=0.6)
    code, output = finish(command, tmp_path, FAULTS=json.dumps(faults))
    assert code == 0, output
    for reason in ("NaN", "not float32 (64,)", "ran out of memory", "did not answer within", "faulty died"):
        assert reason in output
    metrics = RunFolder(tmp_path / "run").read_metrics()
    assert [list(one["sites"]) for one in metrics["rounds"]] == [["sound"]] * 4 + [["faulty", "sound"], ["sound"]]


@pytest.mark.parametrize("threads", [pytest.param("1", marks=pytest.mark.slow), "2"])
def test_the_bare_command_fails_when_a_site_dies(tmp_path, threads):
    job = faulty_job(tmp_path)
    rendered = render_job(job, tmp_path / "job", ["faulty", "sound"], tiny_settings(), Launch())
    command = [BIN / "nvflare", "simulator", rendered, "-w", "elsewhere", "-t", threads]
    code, output = finish(command, tmp_path, FAULTS='{"2": "killed"}')
    assert code == 2, output
    (run,) = map(RunFolder, (tmp_path / "runs").iterdir())
    assert "round 2 needs 2 of 2 sites. faulty died" in run.read_status().failure
    assert run.checkpoint_file(1).exists()


def test_a_mistake_at_a_site_names_it_and_leaves_no_detail_in_the_run(tmp_path):
    write_sites(tmp_path / "site_configs", ["south"], phantom=None, data="Rossi", patient_id="x", overlay=[])
    code, output = finish(simulate_command(FEDAVG, tmp_path), tmp_path)
    assert code == 1
    assert "south [data] cannot use its data" in output
    assert "Rossi" in (tmp_path / "run.sites/south/errors.log").read_text()
    assert not any(b"Rossi" in file.read_bytes() for file in (tmp_path / "run").rglob("*") if file.is_file())


@pytest.mark.slow
def test_ten_sites_finish(tmp_path):
    names = [f"site{number}" for number in range(10)]
    write_sites(tmp_path / "site_configs", names)
    code, output = finish(simulate_command(FEDAVG, tmp_path, rounds=2), tmp_path)
    assert code == 0, output
    assert list(RunFolder(tmp_path / "run").read_metrics()["test"]["sites"]) == names
