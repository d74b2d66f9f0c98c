"""Defaults that follow from the task, the protocol and the backbone. Whatever a job or `--set` states wins."""

from collections.abc import Mapping
from typing import Any

from fedcc.settings.backbones import BACKBONES

FAMILIES: Mapping[str, Mapping[str, Any]] = {"yolo": {"adaptation": "full"}, "cnn": {"neck": "pyramid"}}
BRAIN_PLANES = ("Trans-thalamic", "Trans-ventricular", "Trans-cerebellum")
PLANES = {"classes": BRAIN_PLANES, "middle_features": False}
_PAPER = {
    "image_size": 224,
    "square": True,
    "plane_head": "linear",
    "rounds": 30,
    "local_epochs": 5,
    "head_rounds": 0,
    "patience": 3,
    "batch_size": 16,
    "micro_batch": 16,
    "weight_decay": 1e-2,
}
PROTOCOLS: Mapping[str, Mapping[str, Any]] = {
    "patches": {
        "blocks": 10,
        "image_size": 336,
        "views": 5,
        "heads": 6,
        "head_width": 32,
        "lora_blocks": 5,
        "lora_targets": "all",
        "rounds": 7,
        "local_epochs": 6,
        "head_rounds": 4,
        "head_epochs": 9,
        "choose_head_rounds": False,
        "balance": 0.5,
        "batch_size": 16,
        "micro_batch": 8,
        "learning_rate": 3e-3,
        "lora_learning_rate": 4e-4,
        "weight_decay": 5e-2,
    },
    "probe": {
        **_PAPER,
        "adaptation": "frozen",
        "probe_blocks": (1, 2, 3, 4),
        "probe_rates": (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1),
        "losses": ("cross_entropy", "focal_1", "focal_2", "focal_3", "label_smoothing"),
    },
    "finetune": {**_PAPER, "adaptation": "full", "losses": ("focal_1",), "backbone_learning_rate": 1e-5},
}


def recipe_for(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` have not been checked yet."""
    recipe: dict[str, Any] = {}
    if record := BACKBONES.get(str(values.get("backbone"))):
        recipe = dict(FAMILIES.get(record.family, {"blocks": record.depth}))
    if values.get("task") == "planes":
        recipe |= PLANES | dict(PROTOCOLS.get(str(values.get("protocol", "patches")), {}))
    return recipe
