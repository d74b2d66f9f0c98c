import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from planes_data import PLANES, picture, write_planes_db
from tiny import PROJECT, tiny_settings

from fedcc.cli.main import main
from fedcc.data.dataset import examples_of
from fedcc.data.planes.site_planes import load_plane_data, open_site
from fedcc.federation.run_folder import RunFolder
from fedcc.inference.patch_pca import principal_maps
from fedcc.models.factory import create_network
from fedcc.models.model_file import ModelCard, ModelFile, read_model
from fedcc.models.probes import keep_probe
from fedcc.models.views import close_up
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Trainer

SMALL = [
    f"--set={one}" for one in ("blocks=1", "image_size=56", "heads=2", "rounds=3", "head_epochs=8", "batch_size=8")
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_planes_db(tmp_path_factory.mktemp("planes") / "db")


@pytest.fixture(scope="module")
def run(data):
    assert main(["planes", str(data), "--out", str(data.with_name("run")), *SMALL]) == 0
    return RunFolder(data.with_name("run"))


def test_the_planes_are_learned_and_reported(run):
    metrics = run.read_metrics()
    assert metrics["test"]["pooled"]["weighted_f1"] > 0.9
    assert np.sum(metrics["planes"]["pooled"]["confusion"], 1).tolist() == [8, 8, 8]
    page = (run.path / "report.html").read_text()
    assert "Which planes are confused" in page
    assert "<img" not in page
    assert "Patient0" not in page + run.metrics_file.read_text()
    assert (run.sites_path / "patch_features.html").read_text().count("<img") == 3 * 2 * 5


def test_evaluate_export_and_predict_agree_with_the_run(run, data, tmp_path, capsys):
    assert main(["export", str(run.model_file), "--out", str(tmp_path / "model.onnx")]) == 0
    for model in (run.model_file, tmp_path / "model.onnx"):
        capsys.readouterr()
        assert main(["evaluate", str(model), str(data), "--json", "--out", str(tmp_path)]) == 0
        assert json.loads(capsys.readouterr().out)["confusion"] == run.read_metrics()["planes"]["pooled"]["confusion"]
    frames = [picture(plane, 500 + at) for plane in (2, 0) for at in range(6)]
    frames[0].save(tmp_path / "still.png")
    frames[0].save(tmp_path / "cine.tif", save_all=True, append_images=frames[1:])
    inputs = [str(tmp_path / name) for name in ("still.png", "cine.tif")]
    assert main(["predict", str(run.model_file), *inputs, "--out", str(tmp_path / "out")]) == 0
    rows = json.loads((tmp_path / "out/predictions.json").read_text())
    assert [row["class"] for row in rows] == [PLANES[2]] * 7 + [PLANES[0]] * 6
    assert set(rows[0]) == {"file", "frame", "class", "score"}
    still, cine = json.loads((tmp_path / "out/summary.json").read_text())["files"]
    assert still["planes"] == {PLANES[2]: 1}
    assert {(best["class"], best["frame"] // 6) for best in cine["best"]} == {(PLANES[2], 0), (PLANES[0], 1)}


def test_a_probe_of_the_grid_learns_as_it_would_alone_on_one_pass_of_the_backbone(data, weights):
    frames, cpu = load_plane_data(open_site(data, None, None), PLANES), Hardware(torch.device("cpu"), torch.float32)

    def trained(**changes):
        settings = tiny_settings(task="planes", protocol="probe", blocks=4, local_epochs=1, batch_size=6, **changes)
        network, passes = create_network(settings, weights), []
        network.backbone.vit.blocks[0].register_forward_hook(lambda *_: passes.append(1))
        Trainer(network, settings, cpu).train(examples_of(frames, "train", settings)[:18], 2, [0])
        assert len(passes) == 3
        card = ModelCard(settings=settings, backbone_sha256="", phantom=False, masked=False, round=1)
        return ModelFile(card, network.shared_tensors())

    grid, alone = trained(), trained(probe_blocks=2, probe_rates=3e-3, losses="focal_2")
    assert len(grid.card.settings.probes) == 4 * 9 * 5
    kept = keep_probe(grid, grid.card.settings.probes.index((2, 3e-3, "focal_2")))
    assert kept.card.settings.model_dump() == alone.card.settings.model_dump()
    assert alone.tensors["head.layers.0.weight"].any()
    torch.testing.assert_close(kept.tensors, alone.tensors, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("protocol", "blocks"), [("probe", "[1, 2]"), ("finetune", "2")])
def test_the_papers_protocols_stop_early_and_keep_one_probe(data, protocol, blocks, tmp_path):
    changes = ("blocks=2", "image_size=56", "local_epochs=1", "patience=1", f"probe_blocks={blocks}", "augment=false")
    assert (
        main(
            [
                "planes",
                str(data),
                "--out",
                str(tmp_path / "run"),
                "--protocol",
                protocol,
                *(f"--set={one}" for one in changes),
            ]
        )
        == 0
    )
    run = RunFolder(tmp_path / "run")
    metrics, model = run.read_metrics(), read_model(run.model_file)
    assert len(metrics["rounds"]) < 10
    assert [one._asdict() for one in model.card.settings.probes] == [metrics["probe"]]
    assert any(name.startswith("backbone.") for name in model.tensors) == (protocol == "finetune")


def test_the_answer_is_the_mean_over_the_views_stored_or_not(weights):
    one, three = (
        create_network(tiny_settings(task="planes", views=views, heads=1), weights).eval() for views in (1, 3)
    )
    frame = torch.tensor(np.array(picture(2, 0)))[None, None, :42, :56]
    expected = sum(one(view)[0] for view in (frame, frame.flip(2), close_up(frame.flip(3), 1.4, 0, 0.65))) / 3
    torch.testing.assert_close(three(frame)[0], expected)
    torch.testing.assert_close(three(frame, *three.maps(frame, first_only=True))[0], expected)


def test_a_close_up_is_the_middle_at_full_size_and_brighter():
    ramp = torch.arange(0.0, 80, 10).expand(1, 1, 4, 8)
    expected = (255 * torch.arange(17.5, 55, 5)).sqrt().expand(1, 1, 4, 8)
    torch.testing.assert_close(close_up(ramp, 2, 0, 0.5), expected)


def test_a_turned_view_keeps_its_shapes_in_a_wide_frame():
    frame = torch.arange(32.0).view(1, 1, 4, 8)
    expected = torch.nn.functional.pad(frame[..., 2:6].rot90(1, (2, 3)), (2, 2))
    torch.testing.assert_close(close_up(frame, 1, 90, 1), expected, atol=1e-3, rtol=0)


def test_the_first_component_follows_the_largest_difference_among_lit_patches():
    features, lit = torch.rand(8, 4, 4, generator=torch.Generator().manual_seed(0)) / 100, torch.ones(4, 4, dtype=bool)
    features[0, :, :2] += 1
    features[1, 0], lit[0] = 50, False
    (colours,) = principal_maps([features], [lit])
    assert not colours[0].any()
    assert abs(colours[1:, :2, 0].mean() - colours[1:, 2:, 0].mean()) > 240


def test_the_classifier_trains_through_real_flare(tmp_path):
    for name, patients in (("north", range(1, 25)), ("south", range(25, 55))):
        write_planes_db(tmp_path / "sites" / name / "db", patients)
        (tmp_path / "sites" / name / "site.yaml").write_text("data: db\noverlay: []")
    command = [sys.executable, "-m", "fedcc", "simulate", PROJECT / "jobs/fedcc_planes", "--sites=sites", "--out=run"]
    subprocess.run([*command, *SMALL], cwd=tmp_path, check=True, timeout=600)
    metrics = RunFolder(tmp_path / "run").read_metrics()
    assert metrics["test"]["pooled"]["weighted_f1"] > 0.8
    assert np.sum(metrics["planes"]["sites"]["south"]["confusion"]) == 30
    audit = (tmp_path / "run.sites/north/audit.jsonl").read_text()
    assert [json.loads(line)["task"] for line in audit.splitlines()] == ["check", *["train"] * 3, "validate", "test"]
    assert "Patient" not in audit
