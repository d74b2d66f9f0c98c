"""Finding a job's settings and its sites on disk."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from fedcc.errors import FedccError
from fedcc.settings.job import JobSettings
from fedcc.settings.site import SITE_FILE
from fedcc.settings.yaml_file import read_yaml
from fedcc.shipped import list_job_names

log = logging.getLogger(__name__)

SETTINGS_FILE = Path("config", "settings.yaml")
MODEL_FILE = Path("config", "model.safetensors")
"""Both are within the job's `server` app. The model is the one that an evaluation job scores."""
SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
RESERVED_NAMES = {"server", "local", "startup"}
"""FLARE's simulator has folders of these names beside the sites'."""


def read_server_app_settings(app: Path) -> JobSettings:
    file = app / SETTINGS_FILE
    if not file.exists():
        raise FedccError(f"{file} is missing; name a job directory, or one of {', '.join(list_job_names())}")
    return JobSettings.parse(read_yaml(file), file)


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Of `--set KEY=VALUE`."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise FedccError(f"--set {assignment}: write KEY=VALUE, such as --set rounds=10")
        try:
            overrides[key.strip()] = yaml.safe_load(value)
        except yaml.YAMLError as error:
            raise FedccError(f"--set {assignment}: the value is not valid YAML: {error}") from None
    return overrides


def read_job_settings(job: Path, assignments: Sequence[str] = ()) -> JobSettings:
    settings = read_server_app_settings(job / "server").overridden(parse_assignments(assignments))
    if settings.background_share != 1:
        log.warning("`background_share` has no effect: every epoch draws every training frame")
    return settings


def default_sites(job: Path, started_in: Path) -> Path:
    """`site_configs/` where the command was started, or else beside the job's `jobs/`."""
    here = started_in / "site_configs"
    return here if here.is_dir() else job.resolve().parent.parent / "site_configs"


def find_sites(folder: Path) -> dict[str, Path]:
    """Each site's folder by name. A folder without a `site.yaml` is an error: its site would be left out unseen."""
    if (folder / SITE_FILE).exists():
        raise FedccError(f"{folder} is one site's folder; give --sites the folder that holds the sites' folders")
    folders = sorted(path for path in folder.glob("[!._]*") if path.is_dir())
    if not folders:
        raise FedccError(f"no sites in {folder}; give --sites a folder that holds SITE/{SITE_FILE} for each site")
    for path in folders:
        if not (path / SITE_FILE).exists():
            raise FedccError(f"{path} has no {SITE_FILE}; add one, or move that folder out of {folder}")
        if not SITE_NAME.fullmatch(path.name) or path.name in RESERVED_NAMES:
            reserved = ", ".join(sorted(RESERVED_NAMES))
            raise FedccError(
                f"{path}: rename it; a site's name has letters, digits, _ and -, and is none of {reserved}"
            )
    return {path.name: path.resolve() for path in folders}
