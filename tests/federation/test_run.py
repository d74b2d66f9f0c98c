"""Whole runs with real sites in this process. tests/flare has the same through FLARE."""

import errno
import json
import os
import shutil

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file
from scipy.stats import wasserstein_distance
from tiny import PROJECT, TINY, run_directly, tiny_settings, write_sites

from fedcc.cli.main import main
from fedcc.data.phantom.dataset import phantom_site
from fedcc.errors import FedccError
from fedcc.federation.exchange import RunError
from fedcc.federation.messages import Message
from fedcc.federation.run_folder import RunFolder
from fedcc.models.model_file import read_model
from fedcc.models.tensors import tensors_sha256
from fedcc.settings.site import load_site_settings


def checkpoint_hash(folder, round_):
    return tensors_sha256(read_model(folder.checkpoint_file(round_)).tensors)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root, seen = tmp_path_factory.mktemp("finished"), {}

    def record(site, task, request, message):
        assert (site, task, request.round) not in seen
        seen[site, task, request.round] = message
        return message

    return run_directly(root / "run", write_sites(root / "sites"), tamper=record), root / "sites", seen


def test_each_checkpoint_is_the_mean_weighted_by_training_frames(finished):
    folder, _, seen = finished
    north, south = (seen[site, "train", 2].read_tensors() for site in ("north", "south"))
    for name, value in read_model(folder.checkpoint_file(2)).tensors.items():
        assert not np.array_equal(north[name], south[name])
        np.testing.assert_allclose(value, 0.4 * north[name] + 0.6 * south[name], rtol=1e-5, atol=1e-7)


def test_every_round_is_validated_and_the_best_is_tested_once_and_saved_everywhere(finished):
    folder, sites, seen = finished
    metrics, model = folder.read_metrics(), read_model(folder.model_file)
    scores = [one["val"]["pooled"]["map50"] for one in metrics["rounds"]]
    best = metrics["best_round"]
    assert len(scores) == 3
    assert scores[best - 1] == max(scores)
    assert [key for key in seen if key[1] == "test"] == [("north", "test", best), ("south", "test", best)]
    assert tensors_sha256(model.tensors) == checkpoint_hash(folder, best)
    assert model.card.threshold == metrics["test"]["threshold"] == metrics["rounds"][best - 1]["val"]["threshold"]
    assert model.card.phantom
    assert metrics["phantom"]
    assert metrics["rounds"][1]["bytes_up"] == max(seen[site, "train", 2].size for site in ("north", "south"))
    kept = read_model(sites / f"south/records/models/{folder.identity()}.safetensors")
    assert (kept.card, tensors_sha256(kept.tensors)) == (model.card, tensors_sha256(model.tensors))
    assert not list(sites.glob("*/records/features/*"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda tensors: tensors | {"head.members.0.scores.2.bias": np.float32([np.nan])}, "NaN"),
        (lambda tensors: tensors | {"head.members.0.sides.2.bias": np.float32([0])}, r"\(1,\), not float32 \(64,\)"),
        (lambda tensors: tensors | {"head.more": np.float32([0])}, "extra"),
        (lambda tensors: dict(list(tensors.items())[1:]), "lacks"),
    ],
)
def test_a_bad_update_is_never_averaged(tmp_path, change, reason):
    def spoil(site, task, request, message):
        spoilt = (site, task) == ("north", "train")
        return Message(message.body, Message.of(request, change(message.read_tensors())).tensors) if spoilt else message

    with pytest.raises(RunError, match=f"north sent an update that .*{reason}"):
        run_directly(tmp_path / "run", write_sites(tmp_path / "sites"), tamper=spoil)
    assert RunFolder(tmp_path / "run").read_status().status == "failed"
    assert not list(tmp_path.glob("run/**/*.safetensors"))


def test_a_full_disk_loses_only_the_round_in_progress(finished, tmp_path, monkeypatch):
    reference, sites, _ = finished

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_the_disk(site, task, request, message):
        if (site, request.round) == ("south", 2):
            monkeypatch.setattr(os, "fsync", full)
        return message

    with pytest.raises(RunError, match="No space left"):
        run_directly(tmp_path, sites, tamper=fill_the_disk)
    monkeypatch.undo()
    assert [file.name for file in (tmp_path / "checkpoints").iterdir()] == ["round_0001.safetensors"]
    assert checkpoint_hash(run_directly(tmp_path, sites), 3) == checkpoint_hash(reference, 3)


def test_a_half_written_checkpoint_is_trained_again(finished, tmp_path):
    reference, sites, _ = finished
    shutil.copytree(reference.path / "checkpoints", tmp_path / "checkpoints")
    last = RunFolder(tmp_path).checkpoint_file(3)
    last.write_bytes(last.read_bytes()[:-1000])
    with pytest.raises(RunError, match="seed was 0 and is now 1"):
        run_directly(tmp_path, sites, tiny_settings(seed=1))
    resumed = run_directly(tmp_path, sites)
    assert checkpoint_hash(resumed, 3) == checkpoint_hash(reference, 3)
    assert resumed.read_metrics()["test"] == reference.read_metrics()["test"]


def test_another_backbone_is_refused_by_its_hash(tmp_path, weights):
    save_file({**weights, "norm.bias": weights["norm.bias"] * 2}, tmp_path / "other.safetensors")
    write_sites(tmp_path / "sites", ["odd"], backbone_weights=str(tmp_path / "other.safetensors"))
    with pytest.raises(RunError, match="backbone hash of odd"):
        run_directly(tmp_path / "run", write_sites(tmp_path / "sites"))


def test_real_and_phantom_sites_never_mix_and_a_wrong_path_is_no_phantom(tmp_path):
    sites = write_sites(tmp_path / "sites")
    real = {"data": str(phantom_site(load_site_settings(sites / "south")).data), "patient_id": r"^\w+_phantom\d+"}
    (sites / "south/site.yaml").write_text(yaml.safe_dump({**real, "overlay": []}))
    with pytest.raises(RunError, match="Give `data` to north"):
        run_directly(tmp_path / "run", sites)
    (sites / "south/site.yaml").write_text(yaml.safe_dump({**real, "overlay": [], "data": "nowhere"}))
    with pytest.raises(RunError, match="nowhere"):
        run_directly(tmp_path / "run", sites)


def test_the_phantom_needs_the_sites_leave(tmp_path):
    with pytest.raises(RunError, match=r"share\.phantom"):
        run_directly(tmp_path / "run", write_sites(tmp_path / "sites", share={}))


def test_statistics_across_sites(finished, tmp_path):
    metrics = run_directly(tmp_path, finished[1], tiny_settings(task="statistics")).read_metrics()
    north, south = metrics["statistics"].values()
    assert (north["total"], south["total"]) == ({"patients": 10, "frames": 20}, {"patients": 10, "frames": 30})
    assert north["val"] is None  # two patients
    levels = np.arange(0, 256, 4)
    expected = wasserstein_distance(levels, levels, north["intensity_histogram"], south["intensity_histogram"])
    assert metrics["wasserstein"] == [{"sites": ["north", "south"], "grey_levels": pytest.approx(expected, abs=0.02)}]


@pytest.mark.parametrize(("only", "frames"), [([], {"north": 12, "south": 18}), (["--only=south"], {"south": 18})])
def test_train_pools_sites_or_takes_one_and_never_overwrites(finished, tmp_path, capsys, only, frames):
    command = ["train", str(PROJECT / "jobs/fedcc_lite"), f"--sites={finished[1]}", f"--out={tmp_path / 'run'}", *only]
    command += [f"--set={key}={value}" for key, value in TINY.items()]
    assert main(command) == 0
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert [one["sites"] for one in metrics["rounds"]] == [frames] * 3
    assert list(metrics["test"]["sites"]) == list(frames)
    assert "PHANTOM" in capsys.readouterr().out
    assert main(command) == 1
    assert "is not empty" in capsys.readouterr().err


def test_a_newer_run_folder_is_refused(tmp_path):
    (tmp_path / "metrics.json").write_text('{"format": 2}')
    with pytest.raises(FedccError, match="newer FedCC"):
        RunFolder(tmp_path).read_metrics()
