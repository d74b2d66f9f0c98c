import json
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
from deployment.harness import BIN, Command, audit, environment, is_alive, train_through_console, wait_for
from deployment.projects import ADMIN, SITES, write_project

from fedcc.flare.processes import kill_tree
from fedcc.models.model_file import read_model


def poc(root):
    write_project(root)
    for name in ("home", "tmp"):
        (root / name).mkdir()
    arguments = ["poc", root / "jobs/fedcc_fedavg", "--sites", root / "site_configs", "--out", root / "run"]
    return Command(root / "poc.log", *arguments, HOME=str(root / "home"), TMPDIR=str(root / "tmp"))


def started_by(command):
    return psutil.Process(command.process.pid).children(recursive=True)


def test_poc_trains_and_leaves_only_the_run_and_the_sites_records(tmp_path):
    with poc(tmp_path) as command:
        command.until(lambda: all(audit(tmp_path / "run.sites" / site) for site in SITES))
        processes = started_by(command)
        sockets = [one for process in processes for one in process.net_connections() if one.status == "LISTEN"]
        assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}
        assert command.exit_code() == 0
        assert "Round 2/2" in command.output and "PHANTOM" in command.output and "pooled" in command.output
    wait_for(lambda: not any(map(is_alive, processes)), seconds=5)

    assert json.loads((tmp_path / "run/metrics.json").read_text())["status"] == "finished"
    model = read_model(tmp_path / "run/model.safetensors")
    for site in SITES:
        records = tmp_path / "run.sites" / site
        assert [line["task"] for line in audit(records)] == ["check", "train", "train", "validate", "test"]
        assert read_model(next(records.glob("models/*"))).card == model.card
    assert not (tmp_path / "home/.nvflare").exists()
    assert not [*(tmp_path / "tmp").glob("fedcc-*"), *(tmp_path / "tmp").glob("nvflare")]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_poc_stops_everything_on_a_signal(tmp_path, number):
    with poc(tmp_path) as command:
        command.until(lambda: (tmp_path / "run/metrics.json").exists() and (tmp_path / "run/.lock").exists())
        processes = started_by(command)
        command.process.send_signal(number)
        assert command.exit_code() == (-number if number == signal.SIGKILL else 130)
    wait_for(lambda: not any(map(is_alive, processes)), seconds=90 if number == signal.SIGKILL else 5)


@pytest.mark.slow
def test_flares_own_poc_commands(tmp_path):
    project, workspace = write_project(tmp_path, "poc.yml"), tmp_path / "workspace"
    variables = environment(HOME=str(tmp_path), NVFLARE_POC_WORKSPACE=str(workspace))
    kits = workspace / "fedcc_poc/prod_00"

    def nvflare_poc(*arguments):
        subprocess.run([BIN / "nvflare", "poc", *arguments], cwd=tmp_path, env=variables, check=True, timeout=200)

    def daemons():
        return [psutil.Process(int(file.read_text())) for file in kits.glob("*/daemon_pid.fl")]

    nvflare_poc("prepare", "-i", project)
    try:
        nvflare_poc("start", "-ex", ADMIN)
        running = daemons()
        assert len(running) == 3
        run = train_through_console(kits / ADMIN, user=None)
        assert read_model(run / "model.safetensors").card.phantom
        nvflare_poc("stop")
        wait_for(lambda: not any(map(is_alive, running)), seconds=60)
    finally:
        with suppress(psutil.NoSuchProcess):
            for daemon in daemons():
                kill_tree(daemon.pid)
