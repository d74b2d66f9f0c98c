"""Driving real processes as an operator would: services, the `fedcc` command and FLARE's console."""

import json
import os
import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
from deployment.projects import ADMIN

from fedcc.flare.deploy.kit import AdminKit
from fedcc.flare.deploy.poc import await_server
from fedcc.flare.deploy.service import Service

BIN = Path(sys.executable).parent
TIMEOUT = 400


def environment(**more) -> dict:
    return {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **more}


def wait_for(condition, seconds=TIMEOUT, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return found


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def audit(records: Path) -> list[dict]:
    file = records / "audit.jsonl"
    lines = file.read_text().splitlines(keepends=True) if file.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def files_that_hold(text: str, *folders: Path) -> list[Path]:
    """By name or content, archives included."""

    def contents(file):
        yield str(file).encode() + file.read_bytes()
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                yield from map(archive.read, archive.namelist())

    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    return [file for file in files if any(text.encode() in content for content in contents(file))]


def console(kit: Path, *commands: str, user: str | None = ADMIN) -> str:
    typed = "\n".join([*([user] if user else []), *commands, "bye", ""])
    script = kit / "startup/fl_admin.sh"
    return subprocess.run([script], input=typed, env=environment(), capture_output=True, text=True, timeout=120).stdout


def train_through_console(kit: Path, user: str | None = ADMIN, while_running=lambda job_id: None) -> Path:
    """Returns the downloaded run folder."""
    submitted = console(kit, "submit_job fedcc_fedavg", user=user)
    found = re.search(r"Submitted job: (\S+)", submitted)
    assert found, submitted
    job_id = found[1]
    while_running(job_id)
    wait_for(lambda: "FINISHED" in console(kit, f"list_jobs {job_id}", user=user), pause=10)
    assert "FINISHED:COMPLETED" in console(kit, f"list_jobs {job_id}", f"download_job {job_id}", user=user)
    return kit / "transfer" / job_id / "workspace/run"


class Command:
    """A `fedcc` command in the background."""

    def __init__(self, log: Path, *arguments, **variables):
        self._log = log
        with log.open("w") as file:
            command = [BIN / "fedcc", *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=file, stderr=file, env=environment(**variables))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.output)

    @property
    def output(self) -> str:
        return self._log.read_text()

    def until(self, condition):
        """Wait for `condition`, which must come true while the command runs."""
        wait_for(lambda: self.process.poll() is not None or condition())
        assert condition(), self.output

    def until_it_says(self, text: str):
        self.until(lambda: text in self.output)

    def exit_code(self) -> int:
        return self.process.wait(TIMEOUT)


class Federation:
    def __init__(self, root: Path, kits: Path):
        self.root, self.kits = root, kits
        self.job, self.admin, self.server = root / "jobs/fedcc_fedavg", kits / ADMIN, kits / "localhost"
        self.services: dict[str, Service] = {}

    def start(self, name: str) -> None:
        log = self.root / f"{name}.log"
        self.services[name] = Service(self.kits / name, log)
        if name == "localhost":
            await_server(self.services[name], AdminKit.read(self.admin), log)

    def kill(self, name: str) -> None:
        self.services.pop(name).kill()

    def job_processes(self, name: str) -> list[psutil.Process]:
        children = psutil.Process(self.services[name].process.pid).children()
        return [child for child in children if is_alive(child) and "python" in child.name()]

    def audit(self, name: str, run: Path) -> list[dict]:
        run_id = (run / "run_id").read_text() if (run / "run_id").exists() else ""
        return [line for line in audit(self.kits / name / "fedcc") if line["run"] == run_id]

    def has_checkpoint(self, run: Path, round_: int) -> bool:
        """On the server."""
        if not (run / "run_id").exists():
            return False
        folder = self.server / "fedcc_runs" / (run / "run_id").read_text()
        return (folder / f"checkpoints/round_{round_:04}.safetensors").exists()

    def submit(self, run: Path, *options, job: Path | None = None, **settings) -> Command:
        assignments = [f"--set={key}={value}" for key, value in settings.items()]
        arguments = ["submit", job or self.job, "--kit", self.admin, "--out", run, *options, *assignments]
        return Command(run.with_suffix(".log"), *arguments)
