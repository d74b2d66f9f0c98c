"""`format_1/` to `format_3/` are phantom runs that FedCC 0.1.0 to 0.3.0 wrote, without their last checkpoints."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from tiny import direct_exchange, open_sites, write_sites

from fedcc.cli.main import main
from fedcc.federation.coordinator import coordinate
from fedcc.federation.run_folder import RunFolder
from fedcc.inference.onnx_file import card_of
from fedcc.models.factory import load_network
from fedcc.models.model_file import read_model


@pytest.fixture(params=["format_1", "format_2", "format_3"])
def stored(request):
    return RunFolder(Path(__file__).with_name(request.param))


def test_the_model_gives_the_outputs_that_it_gave(stored):
    frame = (torch.arange(60 * 112) * 7 % 256).view(1, 1, 60, 112)
    (output,) = load_network(read_model(stored.model_file), None).eval()(frame)
    then = json.loads(Path(__file__).with_name(f"{stored.path.name}_outputs.json").read_text())
    np.testing.assert_allclose(output.boxes_xyxy()[0].detach(), then["boxes"], atol=2e-3)
    np.testing.assert_allclose(output.class_logits[0].detach(), then["logits"], atol=2e-3)


def test_the_run_gets_a_report_and_resumes(stored, tmp_path):
    run = RunFolder(shutil.copytree(stored.path, tmp_path / "run"))
    assert main(["report", str(run.path)]) == 0
    assert "2 of 2" in (run.path / "report.html").read_text()
    run.metrics_file.write_text(json.dumps(stored.read_metrics() | {"status": "failed"}))
    settings = read_model(run.model_file).card.settings.model_copy(update={"min_validation_score": 0})
    coordinate(run.identity(), settings, run, direct_exchange(open_sites(write_sites(tmp_path / "sites"))))
    assert run.is_finished()
    assert run.read_metrics()["rounds"][0]["loss"] == stored.read_metrics()["rounds"][0]["loss"]


def test_the_card_of_an_onnx_file_of_format_1_is_read(stored):
    with safe_open(stored.model_file, "numpy") as file:
        metadata = {"fedcc_format": "1", "card": file.metadata()["card"]}
    assert card_of(metadata, stored.model_file) == read_model(stored.model_file).card
