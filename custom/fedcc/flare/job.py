"""The one renderer: a copy of a job for given sites and settings, for simulate, poc, submit and provision."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path

import yaml

from fedcc.errors import FedccError
from fedcc.federation.job_folder import SETTINGS_FILE
from fedcc.federation.messages import RunId
from fedcc.settings.base import Settings
from fedcc.settings.job import JobSettings

LAUNCH_FILE = Path("config", "launch.json")
"""Within the `server` app of a rendered job."""
META_SETTINGS = "fedcc_settings"
"""In the `meta.json` of a job with a run id, for a launcher that comes back to it."""
SERVER_RUNS = "fedcc_runs"
"""In a provisioned server's kit: each run by its id, where a later job finds its checkpoints."""
DOWNLOADED_RUN, DOWNLOADED_LOG = "run", "progress.log"
"""In the job's own folder, which an admin downloads: a copy of the run, and what the workflow said."""
STATS_GROUP = "fedcc"
"""In the answer to an admin's `show_stats`."""


class Launch(Settings):
    """What a launcher tells the workflow."""

    run_id: RunId | None = None
    """A job with the id of an earlier one goes on from its checkpoints. Without one, FLARE's job id serves."""
    out: Path | None = None
    launcher_pid: int | None = None
    """The run folder, and the process without which the run should stop. Both count in the simulator alone."""


def render_job(job: Path, destination: Path, sites: Collection[str], settings: JobSettings, launch: Launch) -> Path:
    """Write the job into the new folder `destination`. `launch.out` is what makes it a job for the simulator."""
    quorum = settings.quorum or len(sites)
    if quorum > len(sites):
        raise FedccError(f"quorum is {quorum}, but there are {len(sites)} sites; lower it")
    # The server's `custom/` makes the simulator skip FLARE's class allow-list. A provisioned server has its own list.
    placeholder = job / "server" / "custom"
    for source in job.rglob("*"):
        unwanted = source.name.startswith(".__nvfl_") or (launch.out is None and source.is_relative_to(placeholder))
        if source.is_file() and not unwanted:
            copy = destination / source.relative_to(job)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)

    meta = json.loads((job / "meta.json").read_bytes())
    meta["deploy_map"] = {"server": ["server"], "site": list(sites)}
    meta["min_clients"] = quorum
    meta["mandatory_clients"] = list(sites) if quorum == len(sites) else []
    if launch.run_id:
        meta["name"] = f"{meta['name']}-{launch.run_id}"
        meta[META_SETTINGS] = settings.model_dump_json()
    (destination / "meta.json").write_text(json.dumps(meta, indent=2))
    values = settings.model_dump(mode="json", exclude_unset=True)
    (destination / "server" / SETTINGS_FILE).write_text(yaml.safe_dump(values, sort_keys=False))
    (destination / "server" / LAUNCH_FILE).write_text(launch.model_dump_json())
    return destination
