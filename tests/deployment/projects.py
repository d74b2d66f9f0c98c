"""Small projects for the tests, made from the shipped templates. Their server is always on loopback."""

import shutil
from pathlib import Path

import yaml

from fedcc.data.phantom.dataset import write_phantom
from fedcc.flare.deploy.poc import free_port
from fedcc.settings.phantom import PhantomSettings

REPO = Path(__file__).parents[2]
SITES = ("chieti", "foggia")
ADMIN = "admin@fedcc.example"
TINY = {"blocks": 1, "image_size": 56, "head_width": 16, "rounds": 2, "head_rounds": 0, "min_validation_score": 0}
PATIENT = "Patient4170"
"""Every file of `patient_site` has this in its name."""


def write_yaml(file: Path, values) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump(values))
    return file


def phantom(seed: int) -> dict:
    return {"scanner": "voluson_e10", "seed": seed, "patients": 10, "frames_per_patient": 2}


def phantom_site(folder: Path, seed: int = 0) -> None:
    write_yaml(folder / "site.yaml", {"phantom": phantom(seed), "threads": 1})


def patient_site(folder: Path, seed: int = 0) -> None:
    """A site that takes its frames for real ones, at a relative path."""
    write_phantom(PhantomSettings(**phantom(seed)), folder / "export")
    for file in list(folder.rglob("voluson_*")):
        file.rename(file.with_name(file.name.replace("voluson_e10_phantom", PATIENT)))
    write_yaml(folder / "site.yaml", {"data": "export", "patient_id": r"^Patient\d+", "overlay": [], "threads": 1})


def tiny_job(folder: Path, **settings) -> Path:
    shutil.copytree(REPO / "jobs/fedcc_fedavg", folder)
    write_yaml(folder / "server/config/settings.yaml", TINY | settings)
    return folder


def write_project(root: Path, template: str = "project.yml", site=phantom_site) -> Path:
    """A checkout's three folders under `root`, with two sites and a tiny job."""
    project = yaml.safe_load((REPO / "provisioning" / template).read_text())
    project["participants"] = [one for one in project["participants"] if one["name"] != "verona"]
    project["participants"][0] |= {"name": "localhost", "fed_learn_port": free_port()}
    for seed, name in enumerate(SITES):
        site(root / "site_configs" / name, seed)
    tiny_job(root / "jobs/fedcc_fedavg")
    return write_yaml(root / "provisioning" / template, project)
