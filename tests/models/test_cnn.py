import cv2
import numpy as np
import pytest
import timm
import torch
from safetensors.numpy import save_file
from tiny import PROJECT, tiny_settings

from fedcc.data.dataset import Example
from fedcc.data.preprocess import Preprocess
from fedcc.data.records import Frame
from fedcc.errors import FedccError
from fedcc.federation.job_folder import read_job_settings
from fedcc.models import weights as weights_module
from fedcc.models.convert.conversion import convert_checkpoint
from fedcc.models.detector import MAX_CANDIDATE_CELLS
from fedcc.models.factory import create_network
from fedcc.models.tensors import tensor_kind, tensors_sha256
from fedcc.models.weights import hub_weights_file, read_backbone_weights, stored_file, write_backbone
from fedcc.settings.policy import SharePolicy
from fedcc.training.evaluation import tally_of
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Trainer

CNN = "mobilenetv4_small"
LITE = read_job_settings(PROJECT / "jobs/fedcc_lite")


@pytest.fixture(scope="module")
def pretrained():
    return read_backbone_weights(CNN, None)


@pytest.mark.parametrize("adaptation", ["lora", "frozen", "full"])
def test_an_untrained_cnn_is_timms_on_three_equal_channels(pretrained, adaptation):
    reference = timm.create_model("mobilenetv4_conv_small").eval()
    reference.load_state_dict({name: torch.tensor(value) for name, value in pretrained.tensors.items()}, strict=False)
    frame = torch.randint(256, (1, 1, 50, 96), generator=torch.Generator().manual_seed(0))
    padded = torch.zeros(1, 3, 64, 96)
    padded[..., :50, :] = frame / 255
    backbone = create_network(tiny_settings(backbone=CNN, adaptation=adaptation), pretrained.tensors).eval().backbone
    with torch.no_grad():
        expected = reference.blocks[:4](reference.bn1(reference.conv_stem((padded - 0.449) / 0.226)))
        maps = backbone(frame)
    assert [tuple(one.shape[1:]) for one in maps] == [(64, 8, 12), (96, 4, 6), (128, 2, 3)]
    torch.testing.assert_close(maps[-1], expected, atol=1e-3, rtol=1e-3)


def test_the_lite_update_is_small_and_passes_the_default_policy():
    tensors = create_network(LITE, None).shared_tensors()
    assert {tensor_kind(name) for name in tensors} == set(SharePolicy().tensors)
    assert sum(tensor.nbytes for tensor in tensors.values()) < 1.2e6


def test_a_server_without_weights_starts_the_same_parameters_as_a_site(pretrained):
    server, site = (create_network(LITE, weights, 3).shared_tensors() for weights in (None, pretrained.tensors))
    for name, tensor in server.items():
        assert np.isfinite(tensor).all() and ("running" in name or np.array_equal(tensor, site[name])), name


def test_a_frozen_cnn_shares_no_statistics():
    shapes = create_network(tiny_settings(backbone=CNN, adaptation="frozen"), None).shared_shapes()
    assert {tensor_kind(name) for name in shapes} == {"head"}


def test_converted_weights_have_the_hash_of_the_published_file(pretrained):
    assert tensors_sha256(convert_checkpoint(CNN, hub_weights_file(CNN))[1]) == pretrained.sha256


@pytest.mark.parametrize("metadata", [None, {"fedcc_backbone": "dinov2_small"}])
def test_a_site_that_names_a_transformers_file_can_run_a_cnn(pretrained, metadata, tmp_path, monkeypatch):
    file = tmp_path / "dinov2_small.safetensors"
    save_file({"patch_embed.proj.weight": np.zeros(1, np.float32)}, file, metadata)
    assert read_backbone_weights(CNN, file).sha256 == pretrained.sha256

    def refuse_download(*_, **__):
        raise ConnectionError("offline")

    monkeypatch.setattr(weights_module, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(weights_module, "hf_hub_download", refuse_download)
    with pytest.raises(FedccError, match=f"fedcc convert {CNN} FILE"):
        read_backbone_weights(CNN, file)
    write_backbone(stored_file(CNN, tmp_path), CNN, pretrained.tensors)
    assert read_backbone_weights(CNN, file).sha256 == pretrained.sha256


@pytest.mark.parametrize(
    ("changes", "cure"),
    [({"neck": "sppf"}, "neck: pyramid"), ({"task": "planes"}, "dinov2_small"), ({"scales": 2}, "neck: sppf")],
)
def test_settings_that_a_cnn_cannot_follow_are_refused(changes, cure):
    with pytest.raises(FedccError, match=cure):
        LITE.overridden(changes)


def test_only_the_best_cells_keep_their_scores(pretrained):
    network = create_network(LITE, pretrained.tensors).eval()
    frame = torch.randint(256, (1, 1, 192, 192), generator=torch.Generator().manual_seed(0))
    all_scores, (_, kept) = network(frame)[0].class_logits.sigmoid(), network.boxes_and_scores(frame)
    assert len(all_scores.flatten()) > MAX_CANDIDATE_CELLS
    assert torch.equal(kept, all_scores * (all_scores >= all_scores.flatten().sort().values[-MAX_CANDIDATE_CELLS]))


def draw_example(file, random):
    """96 x 96 pixels of noise, with a large square, a large disc, and a line of 20 x 3 pixels at any offset."""
    pixels = random.integers(60, size=(96, 96), dtype=np.uint8)
    (square_x, disc_x), line_x, line_y = random.integers((2, 54), (14, 64)), *random.integers((8, 56), (68, 84))
    pixels[8:40, square_x : square_x + 32] = 140
    cv2.circle(pixels, (int(disc_x) + 15, 25), 15, 220, cv2.FILLED)
    pixels[line_y : line_y + 3, line_x : line_x + 20] = 200
    cv2.imwrite(str(file), pixels)
    boxes = [square_x, 8, square_x + 32, 40], [disc_x, 10, disc_x + 31, 41], [line_x, line_y, line_x + 20, line_y + 3]
    frame = Frame(file, file.stem, 96, 96, tuple(map(tuple, np.array(boxes) / 96)), (0, 1, 2))
    return Example(frame, Preprocess(96, False, ()))


def test_a_thin_box_is_learned_beside_large_ones(pretrained, tmp_path):
    random = np.random.default_rng(0)
    examples = [draw_example(tmp_path / f"{index}.png", random) for index in range(52)]
    settings = LITE.overridden({"classes": ["square", "disc", "line"], "rounds": 1, "local_epochs": 30})
    trainer = Trainer(
        create_network(settings, pretrained.tensors), settings, Hardware(torch.device("cpu"), torch.float32)
    )
    trainer.train(examples[:32], 1, [0])
    average_precision = tally_of(trainer.detect(examples[32:]), 3)._average_precision()[:, 0]
    assert average_precision.min() > 0.85
