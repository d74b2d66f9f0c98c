"""Each layout is written by its publisher's own model where a library has one, and else from its loader's names."""

import argparse
import re

import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

from fedcc.cli.main import main
from fedcc.errors import FedccError
from fedcc.models.convert.conversion import convert_checkpoint
from fedcc.models.factory import create_network
from fedcc.models.tensors import tensors_sha256
from fedcc.models.vit import create_vit
from fedcc.models.weights import hub_weights_file, read_backbone_weights
from fedcc.models.yolo import import_ultralytics
from fedcc.settings.backbones import BACKBONES
from fedcc.settings.job import ModelSettings

SIZES = {"hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 2}
MEAN, STD = (torch.tensor(values).view(3, 1, 1) for values in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))


def frame(height, width):
    return torch.randint(256, (1, 1, height, width), generator=torch.Generator().manual_seed(0))


def converted(backbone, content, folder):
    torch.save(content, folder / "checkpoint.pth")
    return convert_checkpoint(backbone, folder / "checkpoint.pth")[1]


def patches(backbone, tensors, pixels):
    settings = ModelSettings(backbone=backbone, blocks=3, image_size=max(pixels.shape))
    with torch.no_grad():
        return create_vit(settings, tensors).eval()(pixels)[-1]


def state_of(backbone, narrow):
    return narrow(BACKBONES[backbone].architecture).state_dict()


def assert_same(tensors, state):
    assert tensors_sha256(tensors) == tensors_sha256({name: one.numpy() for name, one in state.items()})


def test_the_real_dinov2_of_transformers_becomes_timms_to_the_bit(weights, tmp_path):
    file = hf_hub_download("facebook/dinov2-small", "model.safetensors")
    assert main(["convert", "dinov2_small", file, "--out", str(tmp_path)]) == 0
    assert read_backbone_weights("dinov2_small", tmp_path).sha256 == tensors_sha256(weights)


def test_dinov3_gives_the_features_of_transformers_model(narrow, randomise, tmp_path):
    config = transformers.DINOv3ViTConfig(**SIZES, intermediate_size=192, num_register_tokens=4)
    theirs, pixels = randomise(transformers.DINOv3ViTModel(config)), frame(48, 80)
    theirs.save_pretrained(tmp_path)
    _, tensors = convert_checkpoint("dinov3_small", tmp_path / "model.safetensors")
    expected = theirs((pixels / 255 - MEAN) / STD).last_hidden_state[:, 5:]
    torch.testing.assert_close(patches("dinov3_small", tensors, pixels).flatten(2).mT, expected, atol=1e-4, rtol=1e-4)


def test_sam_gives_the_features_of_transformers_model_on_a_padded_frame(narrow, randomise, tmp_path):
    config = transformers.SamVisionConfig(**SIZES, mlp_dim=192, global_attn_indexes=[2])
    theirs, pixels = randomise(transformers.SamVisionModel(config)), frame(512, 1024)
    tensors = converted("sam_base", theirs.state_dict(), tmp_path)
    with torch.no_grad():
        expected = theirs(torch.nn.functional.pad((pixels / 255 - MEAN) / STD, (0, 0, 0, 512))).last_hidden_state
    torch.testing.assert_close(patches("sam_base", tensors, pixels), expected[:, :, :32], atol=2e-3, rtol=1e-3)


def test_an_mae_gives_timms_features(narrow, tmp_path):
    theirs, pixels = narrow("vit_base_patch16_224"), frame(224, 224)
    decoder = dict.fromkeys(["mask_token", "decoder_embed.weight", "decoder_blocks.0.norm1.bias"], torch.zeros(1))
    content = {"model": theirs.state_dict() | decoder, "args": argparse.Namespace(lr=1), "optimizer": {"state": {}}}
    expected = theirs.forward_features((pixels / 255 - MEAN) / STD)[:, 1:]
    found = patches("ultrafedfm", converted("ultrafedfm", content, tmp_path), pixels)
    torch.testing.assert_close(found.flatten(2).mT, expected, atol=1e-4, rtol=1e-4)


def test_segment_anythings_own_layout(narrow, tmp_path):
    state = state_of("sam_base", narrow)
    theirs = {f"image_encoder.{name.replace('.fc', '.lin')}": one for name, one in state.items()}
    assert_same(converted("sam_base", theirs | {"mask_decoder.iou_token.weight": torch.zeros(1)}, tmp_path), state)


def test_ultrasams_layout(narrow, tmp_path):
    state, theirs = state_of("ultrasam", narrow), {"bbox_head.iou_token.weight": torch.zeros(1)}
    parts = {"norm1": "ln1", "norm2": "ln2", "mlp.fc1": "ffn.layers.0.0", "mlp.fc2": "ffn.layers.1", "blocks": "layers"}
    parts |= {"patch_embed.proj": "patch_embed.projection", "neck": "channel_reduction"}
    for name, one in state.items():
        theirs["backbone." + re.sub("|".join(parts), lambda found: parts[found[0]], name)] = one
    assert "backbone.layers.2.ffn.layers.0.0.weight" in theirs
    assert_same(converted("ultrasam", {"meta": {"epoch": 1}, "state_dict": theirs}, tmp_path), state)


def test_metas_dinov3_keeps_its_biases(narrow, tmp_path):
    state = state_of("dinov3_small", narrow)
    theirs = {re.sub(r"gamma_(\d)", r"ls\1.gamma", name): one for name, one in state.items()}
    theirs |= {
        "storage_tokens": theirs.pop("reg_token"),
        "mask_token": torch.ones(1),
        "rope_embed.periods": torch.ones(6),
    }
    for attention in (f"blocks.{block}.attn" for block in range(3)):
        biases = theirs.pop(f"{attention}.q_bias"), torch.ones(48), theirs.pop(f"{attention}.v_bias")
        theirs |= {f"{attention}.qkv.bias": torch.cat(biases), f"{attention}.qkv.bias_mask": torch.ones(144)}
    assert_same(converted("dinov3_small", theirs, tmp_path), state)


def test_the_teacher_of_a_dinov2_training_run(narrow, tmp_path):
    state = state_of("dinov2_small", narrow) | {"pos_embed": torch.ones(1, 257, 48)}
    theirs = {f"backbone.{name.replace('blocks.', 'blocks.0.')}": one for name, one in state.items()}
    theirs |= {"backbone.mask_token": torch.zeros(1), "dino_head.mlp.0.bias": torch.zeros(1)}
    tensors = converted("dinov2_small_fetal", {"teacher": theirs}, tmp_path)
    assert tensors["pos_embed"].shape == (1, 37 * 37 + 1, 48)
    assert_same(tensors | {"pos_embed": state["pos_embed"].numpy()}, state)


def test_ultralytics_pickled_model_keeps_all_but_its_class_branches(randomise, tmp_path):
    coco = randomise(import_ultralytics().nn.tasks.DetectionModel("yolo26n.yaml", verbose=False)).half()
    tensors = converted("yolo26n", {"ema": None, "model": coco, "train_args": {}}, tmp_path)
    ours, theirs = (
        create_network(ModelSettings(backbone="yolo26n"), tensors).yolo.state_dict(),
        coco.float().state_dict(),
    )
    differing = {name for name in ours if not torch.equal(ours[name], theirs[name])}
    assert differing
    assert all(name.startswith("model.23.cv3.") for name in differing)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda state: state.pop("norm.bias"), r"lacks tensor 'norm\.bias'"),
        (lambda state: state.update(stray=torch.zeros(1)), "extra tensor 'stray'"),
        (lambda state: state.update(cls_token=torch.zeros(1, 1, 7)), "cls_token"),
    ],
)
def test_loading_is_strict(change, reason, narrow, tmp_path):
    change(state := state_of("dinov2_small", narrow))
    with pytest.raises(FedccError, match=reason):
        converted("dinov2_small", state, tmp_path)


class Touch:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def test_a_checkpoints_code_is_not_run(narrow, tmp_path):
    state = state_of("dinov2_small", narrow)
    assert_same(converted("dinov2_small", {"model": state, "hook": Touch(tmp_path / "ran")}, tmp_path), state)
    assert not (tmp_path / "ran").exists()


def test_a_stored_backbone_is_never_replaced(narrow, tmp_path, capsys):
    state = state_of("dinov2_small", narrow)
    command = ["convert", "dinov2_small_fetal", str(tmp_path / "in.safetensors"), "--out", str(tmp_path)]
    save_file(state, tmp_path / "in.safetensors")
    assert main(command) == main(command) == 0
    save_file(state | {"norm.bias": state["norm.bias"] + 1}, tmp_path / "in.safetensors")
    assert main(command) == 1
    assert "holds other weights" in capsys.readouterr().err


@pytest.mark.slow
def test_the_real_sam_gives_the_features_of_transformers_model():
    _, tensors = convert_checkpoint("sam_base", hub_weights_file("sam_base"))
    theirs, pixels = transformers.SamModel.from_pretrained("facebook/sam-vit-base").vision_encoder, frame(1024, 1024)
    with torch.no_grad():
        ours = create_vit(ModelSettings(backbone="sam_base", image_size=1024), tensors).eval()(pixels)[-1]
        torch.testing.assert_close(ours, theirs((pixels / 255 - MEAN) / STD).last_hidden_state, atol=2e-3, rtol=0)
