import csv
import subprocess
import sys
from statistics import fmean, stdev

import pytest
import yaml
from planes_data import TABLE, write_planes_db
from tiny import HOSTILE, PROJECT, TINY, write_sites

from fedcc.cli.main import main
from fedcc.data.training_record import TrainingRecord, get_user_record_directory, write_record
from fedcc.errors import FedccError
from fedcc.federation.job_folder import find_sites
from fedcc.models.weights import stored_file, write_backbone
from fedcc.study.grid import read_study
from fedcc.study.inputs import pin_inputs, site_data
from fedcc.study.runs import Run, plan_runs


def write_study(folder, **values):
    (folder / "study.yaml").write_text(
        yaml.safe_dump({"job": str(PROJECT / "jobs/fedcc_lite"), **values}, sort_keys=False)
    )
    return folder / "study.yaml"


def table(file):
    with file.open() as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("smoke", 4),
        ("two_cores", 7),
        ("table4", 12),
        ("table5", 3),
        ("table6", 24),
        ("table7", 50),
        ("planes_tables_2_and_3", 8),
        ("fetal_planes", 2),
        ("fetal_detection", 2),
    ],
)
def test_the_shipped_studies_have_the_papers_rows(name, cells):
    assert len(read_study(PROJECT / f"studies/{name}.yaml", {}).cells) == cells


def test_only_fedprox_gets_mu_and_alone_is_a_run_for_each_site(tmp_path):
    file = write_study(
        tmp_path, seeds=[3, 4], set={"proximal_mu": 0.5}, grid={"training": ["fedavg", "fedprox", "alone"]}
    )
    study, sites = read_study(file, {}), find_sites(write_sites(tmp_path / "sites"))
    assert [cell.settings.proximal_mu for cell in study.cells] == [0, 0.5, 0]
    runs = plan_runs(study, sites, tmp_path)
    assert [(run.seed, len(run.sites)) for run in runs] == [(seed, count) for seed in (3, 4) for count in (2, 2, 1, 1)]
    edited = plan_runs(read_study(file, {"rounds": 2}), sites, tmp_path)
    assert len({run.folder for run in runs + edited}) == 16


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"grid": {"training": "centralized"}}, "none of fedavg"),
        ({"grid": {"scale": [1, 2]}}, "at 1: scale: no such setting"),
        ({"grid": {"backbone": "yolo26n", "adaptation": ["full", "lora"]}}, "at yolo26n, lora: .*adaptation: full"),
        ({"grid": {"scales": []}}, "has no value"),
        ({"grid": {"seed": [1, 2]}}, "under `seeds`"),
        ({"grid": {"classes": ["CC", "CSP"]}}, "must share"),
        ({"grid": dict.fromkeys("abcdefghij", tuple(range(9)))}, "more than 2,000 runs"),
    ],
)
def test_mistakes_are_named_before_anything_runs(values, reason, tmp_path):
    with pytest.raises(FedccError, match=reason):
        read_study(write_study(tmp_path, **values), {})


def test_runs_from_other_weights_or_labels_are_named_and_not_reused(tmp_path, weights):
    data, fetal = write_planes_db(tmp_path / "planes/db", range(1, 13)), "dinov2_small_fetal"
    (data.parent / "site.yaml").write_text("data: db\noverlay: []\nbackbone_weights: .")
    grid = {"training": "centralised", "backbone": ["dinov2_small", fetal]}
    study = read_study(write_study(tmp_path, job=str(PROJECT / "jobs/fedcc_planes"), grid=grid), {})
    runs = plan_runs(study, {"planes": data.parent}, tmp_path / "out")

    def stale_after(shift):
        write_backbone(stored_file(fetal, data.parent), fetal, {"cls_token": weights["cls_token"] + shift})
        site_data.cache_clear()
        try:
            pin_inputs(runs)
        except FedccError as error:
            return [str(run.folder.path) in str(error) for run in runs]

    assert stale_after(1) is None
    assert stale_after(2) is None  # no run has begun
    for run in runs:
        run.folder.path.mkdir()
    assert stale_after(3) == [False, True]
    assert stale_after(2) is None
    record = TrainingRecord(fingerprint="of other pixels", patients=(), frame_digests=())
    write_record(get_user_record_directory(), runs[0].folder.identity(), "planes", record)
    assert stale_after(2) == [True, False]
    (data / TABLE).write_text((data / TABLE).read_text().replace("Trans-thalamic", "Trans-ventricular", 1))
    assert stale_after(2) == [True, True]


def test_a_study_survives_failed_cells_writes_its_tables_and_repeats_nothing(tmp_path, capfd, monkeypatch):
    sites = write_sites(tmp_path / "sites")
    small = {**TINY, "demo": {}, "heads": 1, "rounds": 2, "local_epochs": 4, "image_size": 112, "learning_rate": 8e-3}
    grid = {"training": "centralised", "backbone": ["ultrasam", "mobilenetv4_small"]}
    file = write_study(tmp_path, title=f"{HOSTILE} 5% & more", seeds=[0, 1], set=small, grid=grid)
    command, out = ["study", str(file), "--sites", str(sites), "--out", str(tmp_path / "out")], tmp_path / "out"
    assert main(command) == 1
    said = capfd.readouterr()
    assert said.out.index("Expected time") < said.out.index("Round 1/2")
    assert "2 of 4 runs failed" in said.err

    failed, done = table(out / "study.csv")
    assert "fedcc convert ultrasam" in failed["failure"]
    tests = [run.folder.read_metrics()["test"] for run in plan_runs(read_study(file, {}), find_sites(sites), out)[1::2]]
    averages = [test["mean"]["map50"] for test in tests]
    assert len(set(averages)) == 2
    assert float(done["mAP50 AVG"]) == pytest.approx(fmean(averages), abs=1e-4)
    assert float(done["mAP50 AVG sd"]) == pytest.approx(stdev(averages), abs=1e-4)
    assert float(done["F1 south"]) == pytest.approx(fmean(test["sites"]["south"]["f1"] for test in tests), abs=1e-4)
    assert float(done["mAP50 pooled"]) == pytest.approx(fmean(test["pooled"]["map50"] for test in tests), abs=1e-4)
    page, latex = (out / "study.html").read_text(), (out / "study.tex").read_text()
    assert "<script>" not in page
    assert "<img" not in page
    assert "Trainable parameters" in page
    assert r"5\% \& more" in latex
    assert latex.count("&") - 1 == 4 * (2 + 4 * 3 - 1) - 4 * 2
    assert (out / "study.boxes.html").read_text().count("<img") >= 2

    started = []
    monkeypatch.setattr(Run, "execute", lambda run, *_: started.append(run.cell.settings.adaptation) or "crashed")
    write_study(tmp_path, seeds=[0, 1], set=small, grid={"training": "centralised", "adaptation": ["frozen", "lora"]})
    assert main(command) == 1
    assert started == ["frozen", "frozen"]
    assert table(out / "study.csv")[1]["mAP50 AVG"] == done["mAP50 AVG"]


@pytest.mark.slow
def test_the_smoke_study(tmp_path):
    command = [sys.executable, "-m", "fedcc", "study", PROJECT / "studies/smoke.yaml", "--out", tmp_path]
    subprocess.run(command, check=True, timeout=1800)
    rows = table(tmp_path / "smoke.csv")
    assert [int(row["bytes up a round"]) > 0 for row in rows] == [True, True, False, False]
    assert all(float(row["mAP50 pooled"]) > 0.2 for row in rows)
