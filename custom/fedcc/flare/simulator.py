"""Run a job in FLARE's simulator, and believe the run folder rather than FLARE's exit code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from fedcc.errors import FedccError
from fedcc.federation.job_folder import find_sites
from fedcc.federation.local_sites import use_local_sites
from fedcc.federation.run_folder import RunFolder, Status
from fedcc.flare.job import Launch, render_job
from fedcc.flare.processes import kill_tree
from fedcc.flare.simulation import RECORDS_VARIABLE, SITES_VARIABLE
from fedcc.settings.job import JobSettings


def simulate(job: Path, settings: JobSettings, sites: Path, run: RunFolder) -> None:
    names = list(find_sites(sites))
    run.identity()
    run.sites_path.mkdir(mode=0o700, exist_ok=True)
    log_file = run.sites_path / "flare.log"
    environment = {**os.environ, SITES_VARIABLE: str(sites.resolve()), RECORDS_VARIABLE: str(run.sites_path)}
    # FLARE empties its workspace, and cannot take a space in any of its paths.
    with (
        use_local_sites(run, settings, find_sites(sites)),
        TemporaryDirectory(prefix="fedcc-", ignore_cleanup_errors=True) as scratch,
        log_file.open("ab") as log,
    ):
        launch = Launch(out=run.path, launcher_pid=os.getpid())
        rendered = render_job(job, Path(scratch, "job"), names, settings, launch)
        logging_file = shutil.copy(Path(__file__).with_name("simulator_logging.json"), scratch)
        if not run.is_finished():  # so that an earlier attempt's failure is not taken for this one's
            run.write_metrics(Status(status="running"), run.read_metrics())
        # A thread for each site keeps its process, and its imports, from task to task.
        command = [sys.executable, "-m", "nvflare.private.fed.app.simulator.simulator", str(rendered)]
        command += ["-w", f"{scratch}/workspace", "-t", str(len(names)), "-m", str(len(names)), "-l", str(logging_file)]
        with subprocess.Popen(command, cwd=scratch, env=environment, stderr=log, start_new_session=True) as process:
            try:
                process.wait()
            except BaseException:
                kill_tree(process.pid)
                raise
    if not run.is_finished():
        last_line = log_file.read_text(errors="replace").strip().rpartition("\n")[2]
        reason = run.read_metrics().get("failure") or f"FLARE stopped early; {log_file} ends with: {last_line}"
        raise FedccError(f"the run did not finish: {reason}\nAfter curing that, go on with --resume --out {run.path}")
