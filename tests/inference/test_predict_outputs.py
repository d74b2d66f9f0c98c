"""Thresholds, permissions, skipped inputs and failures, on the small stored models, which need no training."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from data.dicoms import write_dicom
from PIL import Image

import fedcc
from fedcc.cli.main import main
from fedcc.errors import FedccError
from fedcc.inference.onnx_file import insert_hash, metadata_of
from fedcc.inference.runtime import Runtime

STORED = Path(__file__).parents[1] / "stored/onnx_format_2"
DETECTOR = STORED / "detector.onnx"
FRAME = (np.arange(60 * 112) * 7 % 256).astype(np.uint8).reshape(60, 112)
"""The detector's best scores are 0.106 and 0.023 for CSP, and 0.059 and 0.022 for CC."""


@pytest.fixture
def inputs(tmp_path):
    write_dicom(tmp_path / "in/cine.dcm", np.stack([FRAME] * 3))
    Image.fromarray(FRAME).save(tmp_path / "in/still.png")
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def run_predict(model, inputs, out, *options):
    exit_code = main(["predict", str(model), str(inputs), "--out", str(out), *options])
    return exit_code, json.loads((out / "summary.json").read_text())


def write_with_thresholds(file, thresholds):
    graph, card = onnx.load(DETECTOR), Runtime(DETECTOR).card.model_copy(update={"thresholds": thresholds})
    onnx.helper.set_model_props(graph, metadata_of(card))
    file.write_bytes(insert_hash(graph.SerializeToString()))
    return file


def test_each_class_has_its_own_threshold_in_every_output(inputs, out, tmp_path, capsys):
    model = write_with_thresholds(tmp_path / "model.onnx", (0.03, 0.2))
    exit_code, summary = run_predict(model, inputs, out)
    assert (exit_code, summary["thresholds"], summary["min_score"]) == (0, {"CC": 0.03, "CSP": 0.2}, 0.03)
    assert [row["class"] for row in json.loads((out / "predictions.json").read_text())] == ["CC"] * 4
    assert [best["class"] for best in summary["files"][0]["best"]] == ["CC"]
    page = (out / "index.html").read_text()
    assert all("CC 0.030, CSP 0.200" in text for text in (page, capsys.readouterr().out))
    assert "CSP threshold" in page
    assert [found.class_name for found in fedcc.load_model(model)(FRAME)] == ["CC"]
    assert {entry.key: entry.value for entry in onnx.load(model).metadata_props}["thresholds"] == "[0.03, 0.2]"


def test_min_score_overrides_every_threshold(inputs, out, tmp_path):
    model = write_with_thresholds(tmp_path / "model.onnx", (0.03, 0.2))
    _, summary = run_predict(model, inputs, out, "--min-score=0.08")
    assert (summary["thresholds"], summary["min_score"]) == ({"CC": 0.08, "CSP": 0.08}, 0.08)
    assert [row["class"] for row in json.loads((out / "predictions.json").read_text())] == ["CSP"] * 4
    assert [best["class"] for best in summary["files"][0]["best"]] == ["CSP"]


@pytest.mark.parametrize("directory_exists", [False, True])
def test_every_output_is_owner_only(inputs, out, directory_exists):
    previous_umask = os.umask(0)
    try:
        if directory_exists:
            out.mkdir()
        run_predict(DETECTOR, inputs, out, "--labels")
    finally:
        umask_afterwards = os.umask(previous_umask)
    paths = [out, *out.rglob("*")]
    assert {".mp4", ".jpg", ".png", ".csv", ".json", ".html"} <= {path.suffix for path in paths}
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
    assert umask_afterwards == 0


@pytest.mark.parametrize("has_readable_files", [False, True])
def test_every_skipped_clip_is_named_and_fails_the_command(inputs, out, capsys, has_readable_files):
    (directory := inputs / "clips").mkdir()
    clips = [directory / f"{index}.{suffix}" for index in range(15) for suffix in ("mpeg", "mkv")]
    for clip in clips:
        clip.write_bytes(b"video")
    exit_code, summary = run_predict(DETECTOR, inputs if has_readable_files else directory, out)
    assert exit_code == 1
    assert {file["file"] for file in summary["files"] if file["error"]} == set(map(str, clips))
    terminal, page = capsys.readouterr().err, (out / "index.html").read_text()
    assert all(f"error: {clip}: " in terminal and str(clip) in page for clip in clips)


def test_other_files_are_named_and_do_not_fail_the_command(inputs, out, capsys):
    others = [inputs / "notes.txt", inputs / "report.xyz"]
    for file in others:
        file.write_text("text")
    exit_code, summary = run_predict(DETECTOR, inputs, out)
    assert exit_code == 0
    assert [entry["file"] for entry in summary["skipped"]] == list(map(str, others))
    terminal = capsys.readouterr().err
    assert all(f"warning: {file}: " in terminal for file in others)


def test_an_absent_input_is_in_the_summary(inputs, out):
    assert main(["predict", str(DETECTOR), str(inputs), str(inputs / "absent.png"), "--out", str(out)]) == 1
    (skipped,) = json.loads((out / "summary.json").read_text())["skipped"]
    assert skipped["file"] == str(inputs / "absent.png")


@pytest.mark.parametrize(
    ("name", "tensor_suffix"),
    [
        ("detector", "norm1.weight"),
        ("detector", "scores.2.bias"),
        ("detector", "sides.2.bias"),
        ("classifier", "classes.bias"),
    ],
)
def test_nan_raises_and_is_never_nothing_found(inputs, out, tmp_path, capsys, name, tensor_suffix):
    graph = onnx.load(STORED / f"{name}.onnx")
    (tensor,) = (tensor for tensor in graph.graph.initializer if tensor.name.endswith(tensor_suffix))
    tensor.raw_data = np.float32("nan").tobytes() + tensor.raw_data[4:]
    onnx.save(graph, model := tmp_path / "model.onnx")
    with pytest.raises(FedccError, match="NaN"):
        fedcc.load_model(model)(FRAME)
    exit_code, summary = run_predict(model, inputs, out)
    terminal = capsys.readouterr()
    assert exit_code == 1
    assert "NaN" in terminal.err
    assert "nothing found" not in terminal.out
    assert ["is not finished" in file["error"] for file in summary["files"]] == [True, True]


def test_stream_scales_deep_frames_and_refuses_floats():
    model = fedcc.load_model(DETECTOR)
    (result,) = model.stream([FRAME.astype(np.uint16) << 8])
    assert result.detections == model(FRAME) != []
    with pytest.raises(FedccError, match="is no frame"):
        list(model.stream([FRAME / 255]))


def test_an_overlay_that_hides_the_whole_frame_is_refused(tmp_path):
    (tmp_path / "site.yaml").write_text("overlay: [[0, 0, 1, 0.6], [0, 0.5, 1, 1]]")
    with pytest.raises(FedccError, match="covers 100% of the frame"):
        fedcc.load_model(DETECTOR, tmp_path)
