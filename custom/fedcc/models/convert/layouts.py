"""One converter for each foreign layout. Each drops only what it names; whatever else is odd fails the strict load."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from fedcc.models.yolo import CLASS_BRANCHES

State = dict[str, torch.Tensor]


def _renamed(state: State, drop: str, changes: Mapping[str, str]) -> State:
    """Both are regular expressions: of the names to leave out, and of the parts of names to replace, in order."""
    result = {}
    for name, tensor in state.items():
        if not re.search(drop, name):
            for old, new in changes.items():
                name = re.sub(old, new, name)
            result[name] = tensor
    return result


def _fuse_qkv(state: State, part: str) -> State:
    """`attn.q.weight` and its two fellows become `attn.qkv.weight`."""
    for name in [name for name in state if name.endswith(f".attn.q.{part}")]:
        parts = [state.pop(name.replace(".q.", f".{one}."), torch.zeros(0)) for one in "qkv"]
        state[name.replace(".q.", ".qkv.")] = torch.cat(parts)
    return state


def meta_dinov2(state: State) -> State:
    """A published backbone, or the `teacher_checkpoint.pth` of a training run, whose blocks come in chunks."""
    return _renamed(state, r"mask_token$|^(dino|ibot)_head\.", {r"^backbone\.": "", r"^blocks\.\d+\.(?=\d)": "blocks."})


def meta_dinov3(state: State) -> State:
    changes = {r"^backbone\.": "", "^storage_tokens": "reg_token", r"ls(\d)\.gamma": r"gamma_\1"}
    state = _renamed(
        state, r"mask_token$|rope_embed\.periods$|bias_mask$|local_cls_norm\.|^(dino|ibot)_head\.", changes
    )
    for name in [name for name in state if name.endswith(".qkv.bias")]:
        query, _, value = state.pop(name).chunk(3)  # DINOv3 masks the keys' bias
        state |= {name.replace("qkv.bias", "q_bias"): query, name.replace("qkv.bias", "v_bias"): value}
    return state


def transformers_dinov2(state: State) -> State:
    changes = {
        r"^embeddings\.": "",
        "^position_embeddings": "pos_embed",
        r"^patch_embeddings\.projection": "patch_embed.proj",
        r"^encoder\.layer": "blocks",
        r"attention\.attention\.([qkv])\w+": r"attn.\1",
        r"attention\.output\.dense": "attn.proj",
        r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
        "^layernorm": "norm",
    }
    return _fuse_qkv(_fuse_qkv(_renamed(state, "mask_token$", changes), "weight"), "bias")


def transformers_dinov3(state: State) -> State:
    changes = {
        r"^embeddings\.": "",
        "^register_tokens": "reg_token",
        "^patch_embeddings": "patch_embed.proj",
        r"^(model\.)?layer": "blocks",
        r"attention\.([qv])_proj\.bias": r"attn.\1_bias",
        r"attention\.([qkv])_proj": r"attn.\1",
        r"attention\.o_proj": "attn.proj",
        r"layer_scale(\d)\.lambda1": r"gamma_\1",
        "up_proj": "fc1",
        "down_proj": "fc2",
    }
    return _fuse_qkv(_renamed(state, "mask_token$", changes), "weight")


def meta_sam(state: State) -> State:
    return _renamed(state, r"^(prompt_encoder|mask_decoder)\.", {r"^image_encoder\.": "", r"mlp\.lin": "mlp.fc"})


def transformers_sam(state: State) -> State:
    changes = {
        r"^vision_encoder\.": "",
        "^layers": "blocks",
        r"^neck\.conv1": "neck.0",
        r"^neck\.layer_norm1": "neck.1",
        r"^neck\.conv2": "neck.2",
        r"^neck\.layer_norm2": "neck.3",
        "layer_norm": "norm",
        "projection": "proj",
        r"mlp\.lin": "mlp.fc",
    }
    return _renamed(state, r"^(prompt_encoder|mask_decoder|shared_image_embedding)\.", changes)


def mmpretrain_sam(state: State) -> State:
    """UltraSam's. All but `backbone.` is its prompt encoder and mask decoder."""
    changes = {
        r"^backbone\.": "",
        "^layers": "blocks",
        r"\.ln(\d)": r".norm\1",
        r"ffn\.layers\.0\.0": "mlp.fc1",
        r"ffn\.layers\.1": "mlp.fc2",
        "projection": "proj",
        "^channel_reduction": "neck",
    }
    return _renamed(state, r"^(?!backbone\.)", changes)


def mae(state: State) -> State:
    """UltraFedFM's."""
    return _renamed(state, "^decoder_|^mask_token$", {})


def ultralytics(state: State) -> State:
    return _renamed(state, rf"\.one2one_|^{re.escape(CLASS_BRANCHES)}", {})


class Layout(NamedTuple):
    name: str
    mark: str
    """The end of a tensor's name that this layout has, and none of those after it."""
    convert: Callable[[State], State]


LAYOUTS = (
    Layout("Ultralytics", "model.0.conv.weight", ultralytics),
    Layout("mmpretrain", "backbone.layers.0.ln1.weight", mmpretrain_sam),
    Layout("Segment Anything", "image_encoder.pos_embed", meta_sam),
    Layout("Transformers' SAM", "vision_encoder.pos_embed", transformers_sam),
    Layout("Transformers' DINOv3", "embeddings.register_tokens", transformers_dinov3),
    Layout("Transformers' DINOv2", "embeddings.position_embeddings", transformers_dinov2),
    Layout("Meta's DINOv3", "storage_tokens", meta_dinov3),
    Layout("MAE", "decoder_embed.weight", mae),
    Layout("Meta's DINOv2", "mask_token", meta_dinov2),
    Layout("timm", "", dict),
)


def layout_of(state: State) -> Layout:
    return next((one for one in LAYOUTS if any(name.endswith(one.mark) for name in state)), LAYOUTS[-1])
