import json
import shutil

import pytest
import yaml
from tiny import HOSTILE, PROJECT, direct_exchange, open_sites

from fedcc.cli.main import main
from fedcc.data.phantom.dataset import phantom_site
from fedcc.federation.coordinator import coordinate
from fedcc.federation.run_folder import RunFolder
from fedcc.models.model_file import ModelFile, read_model
from fedcc.settings.job import JobSettings
from fedcc.settings.site import load_site_settings


def evaluate(capsys, *arguments):
    assert main(["evaluate", *map(str, arguments), "--json", "--no-page"]) == 0
    return json.loads(capsys.readouterr().out)


def test_it_reproduces_the_runs_figures_and_the_exported_model_comes_close(trained, exported, site, capsys):
    metrics, figures = trained.read_metrics(), evaluate(capsys, trained.model_file, site)
    assert metrics["test"]["sites"]["south"].items() <= figures.items()
    assert figures["intervals"] == metrics["intervals"]["south"] is not None
    original, portable = (evaluate(capsys, model, site, "--split=train") for model in (trained.model_file, exported))
    assert portable["map50"] == pytest.approx(original["map50"], abs=0.03)
    assert original["map50"] > 0.5


def test_a_site_that_never_trained_needs_only_the_split_asked_for(exported, site, data, tmp_path, capsys):
    export = data.splits["test"][0].path.parents[2]
    for part in ("images", "labels"):
        shutil.copytree(export / part / "test", tmp_path / part / "test")
    (tmp_path / "data.yaml").write_text(yaml.safe_dump({"test": "images/test", "names": [HOSTILE]}))
    values = {"data": "data.yaml", "patient_id": r"^\w+_phantom\d+", "overlay": [list(one) for one in data.overlay]}
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(values))
    assert evaluate(capsys, exported, tmp_path) == evaluate(capsys, exported, site) | {"phantom": False}


def test_a_real_site_with_few_test_patients_sends_no_interval(trained, site, tmp_path):
    drawn = phantom_site(load_site_settings(site)).model_dump(mode="json", exclude={"phantom", "share"})
    for name, fewest in (("open", 2), ("strict", 3)):
        (tmp_path / "sites" / name).mkdir(parents=True)
        (tmp_path / "sites" / name / "site.yaml").write_text(
            yaml.safe_dump(drawn | {"share": {"min_patients": fewest}})
        )
    run, model = RunFolder.create("", tmp_path), read_model(trained.model_file)
    ModelFile(model.card.model_copy(update={"phantom": False}), model.tensors).write(run.model_file)
    coordinate("scoring", JobSettings(task="evaluation"), run, direct_exchange(open_sites(tmp_path / "sites")))
    assert run.read_metrics()["intervals"] == {"open": trained.read_metrics()["intervals"]["south"], "strict": None}


def test_the_evaluation_job_scores_across_flare_and_gets_no_tensor_back(trained, site, tmp_path, capsys):
    command = ["simulate", str(PROJECT / "jobs/fedcc_evaluate"), f"--sites={site.parent}", f"--out={tmp_path / 'run'}"]
    assert main(command) == 1
    assert "--model" in capsys.readouterr().err
    assert main([*command, f"--model={trained.model_file}"]) == 0
    metrics, before = RunFolder(tmp_path / "run").read_metrics(), trained.read_metrics()
    scores, expected = (one["test"]["pooled"]["classes"][HOSTILE] for one in (metrics, before))
    assert scores == pytest.approx(expected, abs=0.01)
    assert metrics["model"]["name"] == str(trained.model_file)
    assert metrics["intervals"].keys() == {"north", "south"}
    (line,) = map(json.loads, (tmp_path / "run.sites/south/audit.jsonl").read_text().splitlines())
    assert (line["task"], line["tensors"]) == ("test", [])
    assert (tmp_path / "run/report.html").exists()
