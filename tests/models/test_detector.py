import numpy as np
import pytest
import timm
import torch
from safetensors.numpy import save_file
from tiny import PROJECT, tiny_settings

from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.job_folder import read_job_settings
from fedcc.models.detector import Detector
from fedcc.models.positions import GridResampler
from fedcc.models.tensors import tensor_kind, tensors_sha256
from fedcc.models.weights import read_backbone_weights


def trainable(model, kind=None):
    return sum(p.numel() for n, p in model.named_parameters() if p.requires_grad and kind in (None, tensor_kind(n)))


@pytest.mark.parametrize(("targets", "count"), [("qv", 12 * 2 * 8 * (384 + 384)), ("all", 589_824)])
def test_lora_parameter_counts(targets, count):
    assert trainable(Detector(tiny_settings(blocks=12, lora_targets=targets), None), "lora") == count


@pytest.mark.parametrize(("adaptation", "millions"), [("lora", 2.9), ("frozen", 2.3), ("full", 24.4)])
def test_the_paper_job_has_the_papers_parameter_counts(adaptation, millions):
    settings = read_job_settings(PROJECT / "jobs/fedcc_paper", [f"adaptation={adaptation}"])
    assert trainable(Detector(settings, None)) == pytest.approx(millions * 1e6, rel=0.02)


@pytest.mark.parametrize("targets", ["qv", "all"])
def test_an_untrained_backbone_is_timms_on_the_padded_frame(weights, targets):
    reference = timm.create_model("vit_small_patch14_dinov2", dynamic_img_size=True, weight_init="skip").eval()
    reference.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    frame = torch.randint(256, (1, 1, 40, 54), generator=torch.Generator().manual_seed(0))
    padded = torch.zeros(1, 3, 42, 56)
    padded[..., :40, :54] = frame / 255
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        tokens = reference.forward_features((padded - mean[:, None, None]) / std[:, None, None])[0, 1:]
        middle, features = Detector(tiny_settings(blocks=12, lora_targets=targets), weights).backbone(frame)
    assert middle.shape == features.shape == (1, 384, 3, 4)
    torch.testing.assert_close(features[0].flatten(1).T, tokens, atol=1e-3, rtol=1e-3)


def test_shared_tensors_are_lora_and_head_with_statistics_but_no_counters(weights):
    names = Detector(tiny_settings(), weights).shared_tensors()
    assert {tensor_kind(name) for name in names} == {"lora", "head"}
    assert any(name.endswith("running_var") for name in names)
    assert not any("num_batches_tracked" in name or ".k." in name for name in names)


def test_boxes_start_small(weights):
    boxes = Detector(tiny_settings(), weights).eval()(torch.zeros(1, 1, 56, 56))[0].boxes_xyxy()
    assert (boxes[..., 2:] - boxes[..., :2]).max() < 3


def test_the_hash_follows_the_values_and_not_the_file(weights, tmp_path):
    save_file(dict(weights), tmp_path / "copy.safetensors", {"saved": "again"})
    assert read_backbone_weights("dinov2_small", tmp_path / "copy.safetensors").sha256 == tensors_sha256(weights)
    assert tensors_sha256({**weights, "norm.bias": weights["norm.bias"] + np.float32(1e-3)}) != tensors_sha256(weights)


def test_a_pickle_or_incomplete_weights_are_refused(weights, tmp_path):
    torch.save({"x": torch.zeros(1)}, tmp_path / "weights.pt")
    with pytest.raises(FedccError, match="safetensors"):
        read_backbone_weights("dinov2_small", tmp_path / "weights.pt")
    with pytest.raises(FedccError, match=r"norm\.bias") as error:
        Detector(tiny_settings(), {name: value for name, value in weights.items() if name != "norm.bias"})
    assert error.value.kind == ErrorKind.BACKBONE


@pytest.mark.parametrize(("rows", "columns"), [(1, 39), (19, 28), (37, 37), (39, 27)])
def test_positions_are_resampled_as_timm_does(rows, columns):
    stored = torch.randn(1, 37 * 37, 8, generator=torch.Generator().manual_seed(0))
    expected = timm.layers.resample_abs_pos_embed(stored, [rows, columns], num_prefix_tokens=0)
    torch.testing.assert_close(GridResampler(37, 39)(stored[0], rows, columns).flatten(0, 1), expected[0])


def test_lora_blocks_are_the_last_ones():
    names = Detector(tiny_settings(blocks=12, lora_blocks=2), None).shared_shapes()
    assert {name.split(".")[3] for name in names if tensor_kind(name) == "lora"} == {"10", "11"}


def test_the_fine_grid_has_four_cells_for_each_patch_and_the_heads_answer_with_their_mean(weights):
    model, frame = Detector(tiny_settings(heads=2, fine_grid=True), weights).eval(), torch.full((1, 1, 14, 20), 90)
    first, second = model(frame)
    assert first.centres_xy.tolist() == [[x, y] for y in (0.25, 0.75) for x in (0.25, 0.75, 1.25, 1.75)]
    assert not torch.equal(first.class_logits, second.class_logits)
    torch.testing.assert_close(model.boxes_and_scores(frame)[1].logit(), (first.class_logits + second.class_logits) / 2)
