"""The time outside training in a task of FLARE's bare simulator command, beside FLARE's own and one import.

    python benchmarks/bare_overhead.py

The command starts a new process for every task. Each job is stopped after its first round on two phantom sites.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BIN, PROJECT, hardware, timed

from fedcc.federation.job_folder import read_job_settings
from fedcc.federation.run_folder import RunFolder
from fedcc.flare.job import Launch, render_job
from fedcc.flare.processes import kill_tree

SITES = ("foggia", "verona")


def seconds_a_task(scratch: Path, idle: bool) -> float:
    source, run = PROJECT / "jobs/fedcc_lite", RunFolder.create("", scratch)
    job = render_job(source, scratch / "job", SITES, read_job_settings(source, ["head_epochs=1"]), Launch(out=run.path))
    if idle:
        (job / "site/custom").mkdir()
        shutil.copy(Path(__file__).with_name("idle_site.py"), job / "site/custom")
        executors = [{"tasks": ["*"], "executor": {"path": "idle_site.IdleExecutor"}}]
        (job / "site/config/config_fed_client.json").write_text(
            json.dumps({"format_version": 2, "executors": executors})
        )
    shutil.copytree(PROJECT / "site_configs", scratch / "site_configs")
    command = [BIN / "nvflare", "simulator", job, "-w", scratch / "workspace"]
    with subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL) as process:
        while not (rounds := run.read_metrics().get("rounds")):
            if process.poll() is not None:
                sys.exit(f"the simulator stopped early: {run.read_metrics().get('failure')}")
            time.sleep(0.5)
        kill_tree(process.pid)
    return (rounds[0]["seconds"] - sum(rounds[0]["site_seconds"].values())) / len(SITES)


def main() -> None:
    print(hardware(), flush=True)
    seconds = timed(sys.executable, "-c", "import os, fedcc.federation.site; os._exit(0)").seconds
    print(f"One import of the stack: {seconds:.1f} s")
    for name, idle in (("FLARE's own", True), ("FedCC's", False)):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            print(f"{name}: {seconds_a_task(Path(scratch), idle):.1f} s a task", flush=True)


if __name__ == "__main__":
    main()
