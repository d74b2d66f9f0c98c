"""The wheel, the shipped files and the pinned versions."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from tiny import PROJECT

from fedcc.cli.main import main
from fedcc.models import weights
from fedcc.settings.backbones import BACKBONES
from fedcc.shipped import find_job, find_study

DIRECTORY_NAMES = ("jobs", "provisioning", "site_configs", "studies")


def read_tree(root):
    files = (file for name in DIRECTORY_NAMES for file in (root / name).rglob("[!.]*") if file.is_file())
    return {file.relative_to(root): file.read_bytes() for file in files}


def test_a_wheel_alone_writes_the_checkouts_files_and_holds_no_site_data(tmp_path):
    checkout, installed, work = tmp_path / "checkout", tmp_path / "installed", tmp_path / "work"
    shutil.copytree(PROJECT, checkout, ignore=shutil.ignore_patterns(".*", "runs", "tests", "__pycache__"))
    expected = read_tree(checkout)
    (checkout / "site_configs/chieti/split.json").write_text('{"train": ["Patient4170"]}')
    (wheel,) = WheelBuilder(str(checkout)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    shutil.rmtree(checkout)
    assert not list(installed.rglob("split.json"))
    (requirements,) = installed.rglob("requirements.txt")
    assert requirements.match("*.dist-info/extra_metadata/requirements.txt")
    environment = {**os.environ, "PYTHONPATH": str(installed)}
    subprocess.run([sys.executable, "-m", "fedcc", "init", work], env=environment, check=True)
    assert read_tree(work) == read_tree(installed / "fedcc/bundled") == expected
    assert os.access(work / "provisioning/offline_bundle.sh", os.X_OK)


def test_init_overwrites_nothing_and_provision_works_there(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["provision", "--out", "kits"]) == 1
    assert "fedcc init" in capsys.readouterr().err
    edited = tmp_path / "jobs/fedcc_lite/server/config/settings.yaml"
    edited.parent.mkdir(parents=True)
    edited.write_text("rounds: 3\n")
    assert main(["init"]) == main(["init"]) == main(["provision", "--out", "kits"]) == 0
    assert edited.read_text() == "rounds: 3\n"
    assert (tmp_path / "kits/fedcc/prod_00/verona/local/site.yaml").exists()


def test_a_name_finds_the_local_copy_before_the_shipped_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert find_job("fedcc_lite").samefile(PROJECT / "jobs/fedcc_lite")
    assert find_study("smoke").samefile(PROJECT / "studies/smoke.yaml")
    assert main(["simulate", "fedcc_light"]) == 1
    assert "fedcc_lite" in capsys.readouterr().err
    assert main(["train", "fedcc_stats", "--out", "run"]) == 0
    assert "PHANTOM" in capsys.readouterr().out
    main(["init"])
    assert (find_job("fedcc_lite"), find_study("smoke")) == (Path("jobs/fedcc_lite"), Path("studies/smoke.yaml"))


def test_requirements_pin_every_dependency_within_its_bounds():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    lines = [line for line in (PROJECT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    pins = {pin.name: pin for pin in map(Requirement, lines[1:])}
    extras = project["optional-dependencies"]
    assert lines[0] == "-e ."
    for requirement in map(Requirement, [*project["dependencies"], *extras["dev"], *extras["yolo"]]):
        (specifier,) = pins[canonicalize_name(requirement.name)].specifier
        assert specifier.operator == "==" and specifier.version in requirement.specifier
    assert not pins["ultralytics-opencv-headless"].marker.evaluate({"extra": ""})


@pytest.mark.parametrize("cached_as_main", [False, True])
def test_the_pinned_revision_is_downloaded_unless_weights_are_cached(tmp_path, monkeypatch, cached_as_main):
    record, downloads = BACKBONES["dinov2_small"], []
    repository = tmp_path / f"models--{record.hub_repo.replace('/', '--')}"
    cached_file = repository / "snapshots/abc/model.safetensors"
    if cached_as_main:
        for file in (cached_file, repository / "refs/main"):
            file.parent.mkdir(parents=True)
            file.write_text("abc")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(weights, "hf_hub_download", lambda *_, revision: downloads.append(revision) or "downloaded")
    assert weights.hub_weights_file("dinov2_small") == (cached_file if cached_as_main else Path("downloaded"))
    assert downloads == ([] if cached_as_main else [record.hub_revision])
    assert len(record.hub_revision) == 40


def test_make_rebuilds_an_environment_of_another_python_or_says_how_to_get_one(tmp_path):
    for name in ("Makefile", ".python-version"):
        shutil.copy(PROJECT / name, tmp_path)
    other_python = tmp_path / ".venv/bin/python"
    other_python.parent.mkdir(parents=True)
    other_python.write_text("#!/bin/sh\nexit 1\n")
    other_python.chmod(0o755)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cat").symlink_to(shutil.which("cat"))
    command = [shutil.which("make"), ".venv/pyvenv.cfg"]
    options = {"cwd": tmp_path, "env": {"PATH": str(tmp_path / "bin")}, "capture_output": True, "text": True}
    without_python = subprocess.run(command, **options)
    assert without_python.returncode and "FedCC needs Python 3.14" in without_python.stderr
    (tmp_path / "bin/python3.14").symlink_to(Path(sys.executable).resolve())
    assert subprocess.run(command, **options).returncode == 0
    assert "version = 3.14." in (tmp_path / ".venv/pyvenv.cfg").read_text()
