"""`onnx_format_2/` holds FedCC 0.3.0's exports of two random models, on a backbone of one block and 16 channels.

`onnx_format_2_outputs.json` has what that release computed for FRAME with torch in float32.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import fedcc
from fedcc.inference.runtime import STATIC_AFTER_FRAMES, Runtime

DIRECTORY = Path(__file__).with_name("onnx_format_2")
FRAME = (np.arange(60 * 112) * 7 % 256).astype(np.uint8).reshape(60, 112)


@pytest.mark.parametrize("name", ["detector", "classifier"])
def test_the_file_gives_torchs_float32_outputs_on_any_cpu(name):
    expected = json.loads(DIRECTORY.with_name("onnx_format_2_outputs.json").read_text())[name]
    ((_, found),) = Runtime(DIRECTORY / f"{name}.onnx").detect([FRAME])
    assert found.classes[:5].tolist() == expected["classes"]
    np.testing.assert_allclose(found.scores[:5], expected["scores"], atol=2e-5)
    np.testing.assert_allclose(found.boxes_xyxy_px[:5], expected.get("boxes", np.zeros((0, 4))), atol=2e-3)


def test_its_one_threshold_applies_to_every_class():
    model = fedcc.load_model(DIRECTORY / "detector.onnx")
    assert model.thresholds == {"CC": 0.05, "CSP": 0.05}
    assert [found.class_name for found in model(FRAME)] == ["CSP", "CC"]


@pytest.mark.parametrize("name", ["detector", "classifier"])
def test_its_resizing_rounds_halves_to_even_as_training_does(name):
    large_frame = np.random.default_rng(0).integers(256, size=(120, 224), dtype=np.uint8)
    resized_frame = large_frame.reshape(60, 2, 112, 2).mean((1, 3)).round().astype(np.uint8)
    (_, found), (_, expected) = Runtime(DIRECTORY / f"{name}.onnx").detect([large_frame, resized_frame])
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-6)


@pytest.mark.parametrize("name", ["detector", "classifier"])
def test_the_end_of_a_long_clip_is_computed_as_its_start(name):
    frame = np.random.default_rng(0).integers(256, size=(360, 672), dtype=np.uint8)
    (_, first), *_, (_, last) = Runtime(DIRECTORY / f"{name}.onnx").detect([frame] * (STATIC_AFTER_FRAMES + 1))
    np.testing.assert_allclose(last.scores[:5], first.scores[:5], rtol=1e-5)
