"""Each backbone's record: where its weights come from, under which licence, and how it is fed and adapted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

FETAL = "_fetal"
"""Ends the name of a backbone that `fedcc pretrain` has trained further."""
VIT_TARGETS = {"qv": ("attn.qkv.q", "attn.qkv.v"), "all": ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")}


class CnnStage(NamedTuple):
    modules: tuple[str, ...]
    """timm's names of the modules that run in turn."""
    width: int
    """The channel count of the last module's output."""


@dataclass(frozen=True)
class BackboneRecord:
    family: Literal["vit", "dinov3", "sam", "cnn", "yolo"]
    architecture: str
    """timm's name for it, or Ultralytics'."""
    source: str
    licence: str
    patch_px: int
    """For a CNN or YOLO, the coarsest stride."""
    depth: int = 12
    hub_repo: str | None = None
    """Where the model hub has the weights, if it does."""
    hub_revision: str | None = None
    """The commit of `hub_repo` that is downloaded. None for the gated DINOv3 repositories, which follow `main`."""
    needs_converting: bool = False
    """The hub's file is in another layout than timm's."""
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    lora_targets: Mapping[str, tuple[str, ...]] = field(default_factory=VIT_TARGETS.copy)
    """The layers of a block that each value of the `lora_targets` setting adapts."""
    stem: tuple[str, ...] = ()
    """The modules of a CNN up to a stride of 4 px, which get no adapters."""
    stages: tuple[CnnStage, ...] = ()
    """The parts of a CNN that end at strides of 8, 16 and 32 px."""


def _dino(size: str, depth: int, dinov2_revision: str) -> dict[str, BackboneRecord]:
    v2, v3 = f"vit_{size}_patch14_dinov2", f"vit_{size}_patch16_dinov3_qkvb"
    meta = "github.com/facebookresearch"
    return {
        f"dinov2_{size}": BackboneRecord(
            "vit", v2, f"{meta}/dinov2", "Apache-2.0", 14, depth, f"timm/{v2}.lvd142m", dinov2_revision
        ),
        f"dinov3_{size}": BackboneRecord(
            "dinov3", v3, f"{meta}/dinov3", "DINOv3 License", 16, depth, f"timm/{v3}.lvd1689m"
        ),
    }


def _create_cnn_record(weights_name: str, revision: str, stem: str, *stages: tuple[str, int]) -> BackboneRecord:
    """`stem` is module names, separated by spaces. Each of `stages` is the same, and a width."""
    return BackboneRecord(
        family="cnn",
        architecture=weights_name.partition(".")[0],
        source="github.com/huggingface/pytorch-image-models",
        licence="Apache-2.0",
        patch_px=32,
        hub_repo=f"timm/{weights_name}",
        hub_revision=revision,
        lora_targets={},
        stem=tuple(stem.split()),
        stages=tuple(CnnStage(tuple(modules.split()), width) for modules, width in stages),
    )


CNNS = {
    "mobilenetv4_small": _create_cnn_record(
        "mobilenetv4_conv_small.e2400_r224_in1k",
        "331fb803779522b685cf942e15f914fb6741c1eb",
        "conv_stem bn1 blocks.0",
        ("blocks.1", 64),
        ("blocks.2", 96),
        ("blocks.3", 128),
    ),
    "mobilenetv3_large": _create_cnn_record(
        "mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "conv_stem bn1 blocks.0 blocks.1",
        ("blocks.2", 40),
        ("blocks.3 blocks.4", 112),
        ("blocks.5", 160),
    ),
    "efficientnet_b0": _create_cnn_record(
        "efficientnet_b0.ra_in1k",
        "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
        "conv_stem bn1 blocks.0 blocks.1",
        ("blocks.2", 40),
        ("blocks.3 blocks.4", 112),
        ("blocks.5 blocks.6", 320),
    ),
    "resnet18": _create_cnn_record(
        "resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "conv1 bn1 act1 maxpool layer1",
        ("layer2", 128),
        ("layer3", 256),
        ("layer4", 512),
    ),
}
DINOS = {
    **_dino("small", 12, "4610ca143709d58a633b6397a74412c2c3842454"),
    **_dino("base", 12, "4685c99dabffe5affac90bd99dbffd25801ae58d"),
    **_dino("large", 24, "4741e1cafbf45415e77074bb0cb42dba76c8684a"),
}
_SAM = BackboneRecord("sam", "samvit_base_patch16", "github.com/facebookresearch/segment-anything", "Apache-2.0", 16)
_YOLO = BackboneRecord("yolo", "", "github.com/ultralytics/ultralytics", "AGPL-3.0", 32, mean=(0, 0, 0), std=(1, 1, 1))

BACKBONES = {
    **DINOS,
    **{
        name + FETAL: replace(one, source="fedcc pretrain", hub_repo=None, hub_revision=None)
        for name, one in DINOS.items()
    },
    **CNNS,
    "sam_base": replace(
        _SAM,
        hub_repo="facebook/sam-vit-base",
        hub_revision="70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
        needs_converting=True,
    ),
    "ultrasam": replace(_SAM, source="github.com/CAMMA-public/UltraSam", licence="CC BY-NC-SA 4.0"),
    "ultrafedfm": BackboneRecord(
        "vit", "vit_base_patch16_224", "github.com/yuncheng97/UltraFedFM", "none stated; ask its authors", 16
    ),
    **{f"yolo26{size}": replace(_YOLO, architecture=f"yolo26{size}.yaml", lora_targets={}) for size in "nsm"},
}
