"""The settings of `fedcc pretrain`. docs/pretraining.md describes each."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fedcc.settings.backbones import BACKBONES, DINOS, FETAL
from fedcc.settings.base import Settings
from fedcc.settings.job import ModelSettings


class PretrainSettings(Settings):
    """The defaults are for GPUs."""

    backbone: str = "dinov2_small"
    blocks: int | None = Field(default=None, ge=1)
    adaptation: Literal["full", "lora"] = "full"
    lora_rank: int = Field(default=16, ge=1, le=128)
    seed: int = Field(default=0, ge=0, lt=2**32)
    steps: int = Field(default=75_000, ge=1)
    batch_size: int = Field(default=256, ge=2, le=65_536)
    micro_batch: int = Field(default=16, ge=2)
    global_patches: int = Field(default=16, ge=4, le=64)
    local_patches: int = Field(default=7, ge=2, le=32)
    local_crops: int = Field(default=8, ge=1, le=32)
    head_width: int = Field(default=2048, ge=16, le=16_384)
    prototypes: int = Field(default=65_536, ge=16, le=262_144)
    learning_rate: float = Field(default=1e-3, gt=0)
    adapter_learning_rate: float = Field(default=4e-4, gt=0)
    backbone_learning_rate: float = Field(default=5e-5, gt=0)
    weight_decay: float = Field(default=0.04, ge=0)
    teacher_momentum: float = Field(default=0.999, ge=0, lt=1)
    teacher_temperature: float = Field(default=0.07, gt=0, lt=0.1)
    head_share: float = Field(default=0.02, ge=0, lt=1)
    gram_share: float = Field(default=0.1, ge=0, le=0.75)
    gram_zoom: int = Field(default=2, ge=1, le=2)

    @field_validator("backbone")
    @classmethod
    def _a_dino(cls, name: str) -> str:
        if name.removesuffix(FETAL) not in DINOS:
            raise ValueError(f"choose from {', '.join(DINOS)}")
        return name

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.batch_size % self.micro_batch:
            raise ValueError("`batch_size` must be a multiple of `micro_batch`")
        if (self.blocks or 0) > BACKBONES[self.backbone].depth:
            raise ValueError(f"`blocks` is {self.blocks}, but {self.backbone} has {BACKBONES[self.backbone].depth}")
        return self

    @property
    def result(self) -> str:
        """The name of the backbone that comes of it."""
        return self.backbone.removesuffix(FETAL) + FETAL

    @property
    def model(self) -> ModelSettings:
        record = BACKBONES[self.backbone]
        return ModelSettings(
            backbone=self.backbone,
            blocks=self.blocks or record.depth,
            middle_features=False,
            image_size=record.patch_px * max(self.global_patches * self.gram_zoom, self.local_patches),
            adaptation=self.adaptation,
            lora_rank=self.lora_rank,
            lora_alpha=self.lora_rank,
            lora_targets="all",
        )


SMALL: dict[str, Any] = {
    "adaptation": "lora",
    "steps": 850,
    "batch_size": 32,
    "global_patches": 12,
    "local_patches": 5,
    "local_crops": 4,
    "head_width": 512,
    "prototypes": 1024,
    "teacher_momentum": 0.98,
    "teacher_temperature": 0.02,  # at 0.07, new heads fade to uniform answers before a short run can sharpen them
    "head_share": 0.03,
    "gram_zoom": 1,
}
"""The recipe for a machine with no GPU."""
