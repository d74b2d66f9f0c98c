import json
import re
import subprocess
import sys

import numpy as np
import onnx
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tiny import HOSTILE, PROJECT

import fedcc
from fedcc.cli.main import main
from fedcc.data.preprocess import Preprocess
from fedcc.errors import FedccError
from fedcc.inference.export import converted, get_conversion_file
from fedcc.inference.graph import TorchRuntime, area_resize, frame_graph
from fedcc.inference.runtime import STATIC_AFTER_FRAMES, Runtime
from fedcc.models.factory import load_network
from fedcc.models.model_file import DamagedModelError, ModelFile, read_model


@given(st.integers(1, 300), st.integers(1, 300), st.booleans())
def test_the_graph_resizes_as_training_does(height, width, square):
    frame = np.random.default_rng(0).integers(256, size=(height, width), dtype=np.uint8)
    expected = Preprocess(56, square, ())(frame)
    np.testing.assert_array_equal(area_resize(torch.tensor(frame), *expected.shape), expected)


def test_merging_the_adapters_changes_no_output(trained, positives):
    model, random = read_model(trained.model_file), np.random.default_rng(0)
    adapters = {
        name: random.normal(0, 0.05, value.shape).astype(np.float32)
        for name, value in model.tensors.items()
        if "lora_B" in name
    }
    adapted, pixels = (
        ModelFile(model.card, {**model.tensors, **adapters}),
        torch.tensor(positives[0][::8, ::8])[None, None],
    )
    merged = frame_graph(adapted, None).network
    plain, before = (load_network(one, None).eval().boxes_and_scores(pixels) for one in (adapted, model))
    assert not any("lora" in name for name, _ in merged.named_parameters())
    assert not torch.allclose(plain[1], before[1], atol=0, rtol=1e-2)  # relative, as all the scores may be tiny
    boxes, scores = merged.boxes_and_scores(pixels)
    torch.testing.assert_close(boxes, plain[0], atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(scores, plain[1], atol=0, rtol=1e-3)


@pytest.mark.parametrize("size", [(700, 500), (500, 700), (140, 140), (97, 53)])
def test_both_runtimes_give_torchs_best_box_at_any_size(trained, exported, positives, size):
    import onnxruntime

    frame = np.array(Image.fromarray(positives[0]).resize(size))
    boxes, scores, _ = frame_graph(read_model(trained.model_file), None)(torch.tensor(frame))
    portable = onnxruntime.InferenceSession(exported).run(None, {"frame": frame})
    np.testing.assert_allclose(portable[0][0], boxes[0], atol=0.05)
    assert portable[1][0] == pytest.approx(float(scores[0]), abs=1e-3)
    ((_, quick),) = Runtime(exported).detect([frame])
    assert quick.scores[0] == pytest.approx(float(scores[0]), abs=1e-3)
    assert np.abs(quick.boxes_xyxy_px - boxes[0].numpy()).max(1).min() < 0.05


def test_a_long_clip_gives_each_frame_its_own_result_in_order(exported, positives):
    runtime = Runtime(exported)
    # The resizing has windows of 6 x 6 here, and so many means end in a half.
    frames = [np.array(Image.fromarray(frame).resize((1008, 504))) for frame in positives[:3]] + positives[3:]
    expected = [found for frame in frames for _, found in runtime.detect([frame])]
    order = [0, 1, 2] * STATIC_AFTER_FRAMES + [3, 0, 1, 2]
    for index, (frame, found) in zip(order, runtime.detect(frames[index] for index in order), strict=True):
        assert frame is frames[index]
        assert found.scores[0] == pytest.approx(expected[index].scores[0], abs=1e-5)
        np.testing.assert_allclose(found.boxes_xyxy_px[0], expected[index].boxes_xyxy_px[0], atol=0.01)


def test_predict_gives_the_float32_scores_of_the_network_that_was_trained(trained, exported, positives):
    model = read_model(trained.model_file)
    network, settings = load_network(model, None).eval().requires_grad_(False), model.card.settings
    for frame, result in zip(positives, fedcc.load_model(exported, mask=False).stream(positives), strict=True):
        pixels = torch.from_numpy(Preprocess(settings.image_size, settings.square, ())(frame))
        _, scores = network.boxes_and_scores(pixels[None, None])
        np.testing.assert_allclose(result.confidence, scores[0].amax(0), atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 3), (300, 400)])
def test_blank_and_tiny_frames_are_no_error(exported, shape):
    assert fedcc.load_model(exported, mask=False, min_score=0.999)(np.zeros(shape, np.uint8)) == []


def test_the_file_says_how_to_use_it_and_names_no_path(trained, exported):
    metadata = {one.key: one.value for one in onnx.load(exported).metadata_props}
    assert json.loads(metadata["classes"]) == [HOSTILE]
    assert float(metadata["threshold"]) == trained.read_metrics()["test"]["threshold"]
    assert json.loads(metadata["thresholds"]) == list(read_model(trained.model_file).card.get_class_thresholds())
    assert json.loads(metadata["preprocessing"])["mask_overlay_first"]
    assert not re.search(rb"site-packages|custom/fedcc", exported.read_bytes())


def test_the_manuals_example_runs_without_fedcc(exported, positives, tmp_path):
    example = re.search(r"```python\n(import json.*?)```", (PROJECT / "docs/predict.md").read_text(), re.S)[1]
    assert len(example.splitlines()) <= 10
    (tmp_path / "model.onnx").symlink_to(exported)
    Image.fromarray(positives[0]).save(tmp_path / "frame.png")
    alone = "import sys; sys.modules.update(fedcc=None, torch=None, openvino=None)\n"
    output = subprocess.check_output([sys.executable, "-c", alone + example], cwd=tmp_path, text=True)
    (found, *_) = fedcc.load_model(exported, mask=False)(positives[0])
    assert output.startswith(HOSTILE)
    assert [float(word) for word in re.findall(r"\d+\.\d+", output)[1:5]] == pytest.approx(found.box, abs=0.05)


def test_prediction_loads_neither_torch_nor_telemetry(trained, exported):
    script = "import sys, fedcc; fedcc.load_model(sys.argv[1], mask=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, trained.model_file], text=True).split()
    assert "openvino" in modules
    assert not [name for name in modules if name == "torch" or "telemetry" in name]


def test_a_first_prediction_does_not_wait_for_the_conversion(trained, exported, positives, tmp_path, monkeypatch):
    def predict(model_file, name):
        assert main(["predict", str(model_file), str(frame_file), "--no-mask", "--out", str(tmp_path / name)]) == 0
        return json.loads((tmp_path / name / "predictions.json").read_text())[0]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Image.fromarray(positives[0]).save(frame_file := tmp_path / "frame.png")
    children_before = set(psutil.Process().children())
    first, cached = predict(trained.model_file, "first"), get_conversion_file(read_model(trained.model_file))
    assert not cached.exists()
    expected = predict(exported, "exported")
    assert first["score"] == pytest.approx(expected["score"], abs=1e-4)
    assert first["box"] == pytest.approx(expected["box"], abs=0.11)
    (converter,) = set(psutil.Process().children()) - children_before
    assert converter.wait(timeout=600) == 0
    assert cached.exists() and predict(trained.model_file, "second") == expected


def test_truncated_foreign_and_newer_files_are_named(trained, exported, tmp_path):
    def refusal(name, content):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(FedccError, match=name) as error:
            fedcc.load_model(tmp_path / name, mask=False)
        return str(error.value)

    graph = onnx.load(exported)
    assert "cut short" in refusal("cut.onnx", exported.read_bytes()[:100_000])
    assert "cut short" in refusal("empty.onnx", b"")
    assert "cut short" in refusal("cut.safetensors", trained.model_file.read_bytes()[:-9])
    assert "not a safetensors" in refusal("weights.pt", b"PK\x03\x04" + bytes(99))
    onnx.helper.set_model_props(graph, {"fedcc_format": "4"})
    assert "newer FedCC" in refusal("newer.onnx", graph.SerializeToString())
    onnx.helper.set_model_props(graph, {})
    assert "not a FedCC model" in refusal("foreign.onnx", graph.SerializeToString())
    with pytest.raises(FedccError, match="checkpoint"):
        fedcc.load_model(trained.checkpoint_file(1), mask=False)


def test_export_replaces_no_other_file(trained, exported, tmp_path, capsys):
    (tmp_path / "mine.onnx").write_text("mine")
    assert main(["export", str(trained.model_file), "--out", str(tmp_path / "mine.onnx")]) == 1
    assert "holds another model" in capsys.readouterr().err
    assert (tmp_path / "mine.onnx").read_text() == "mine"


def overwrite_middle(content):
    middle = len(content) // 2
    return content[:middle] + b"\xff" * 4096 + content[middle + 4096 :]


def edit_metadata(content, **changes):
    """A value of None removes its key."""
    graph = onnx.load_from_string(content)
    metadata = {entry.key: entry.value for entry in graph.metadata_props} | changes
    onnx.helper.set_model_props(graph, {key: value for key, value in metadata.items() if value is not None})
    return graph.SerializeToString()


@pytest.mark.parametrize(
    "damage",
    [
        overwrite_middle,
        lambda content: content.replace(b'"threshold":0.', b'"threshold":1.'),
        lambda content: edit_metadata(content, fedcc_format="2"),
        lambda content: edit_metadata(content, fedcc_sha256=None),
        lambda content: edit_metadata(content, fedcc_format="2", fedcc_sha256=None, thresholds=None),
    ],
    ids=["weights", "card", "format", "hash", "format_and_hash"],
)
def test_a_damaged_onnx_file_is_refused(exported, tmp_path, damage):
    (file := tmp_path / "model.onnx").write_bytes(damage(exported.read_bytes()))
    with pytest.raises(DamagedModelError, match=r"model\.onnx: damaged"):
        fedcc.load_model(file, mask=False)


@pytest.mark.parametrize("damage", [overwrite_middle, lambda content: content[:1000]], ids=["overwritten", "truncated"])
def test_a_damaged_cached_conversion_is_rebuilt_and_never_exported(trained, exported, tmp_path, monkeypatch, damage):
    intact = exported.read_bytes()
    monkeypatch.setattr("fedcc.inference.graph.to_onnx", lambda *_: intact)  # a real conversion takes many seconds
    cached = converted(trained.model_file, None)
    cached.write_bytes(damage(intact))
    assert main(["export", str(trained.model_file), "--out", str(tmp_path / "model.onnx")]) == 0
    assert (tmp_path / "model.onnx").read_bytes() == cached.read_bytes() == intact
    assert (cached.stat().st_mode | cached.parent.stat().st_mode) & 0o077 == 0


def test_a_model_that_computes_nan_is_not_exported(trained, tmp_path, capsys):
    model = read_model(trained.model_file)
    name = next(name for name in model.tensors if name.endswith("running_var"))
    ModelFile(model.card, {**model.tensors, name: -1 - model.tensors[name]}).write(file := tmp_path / "model")
    assert main(["export", str(file), "--out", str(tmp_path / "model.onnx")]) == 1
    assert "NaN" in capsys.readouterr().err
    assert not (tmp_path / "model.onnx").exists()
    with pytest.raises(FedccError, match="NaN"):
        next(TorchRuntime(read_model(file), None).detect([np.zeros((50, 60), np.uint8)]))
