"""A job's settings: what is learned, the same at every site. None of them is a path."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, ModelWrapValidatorHandler, field_validator, model_validator

from fedcc.settings.backbones import BACKBONES, BackboneRecord
from fedcc.settings.base import Settings
from fedcc.settings.recipes import recipe_for

PlaneLoss = Literal["cross_entropy", "focal_1", "focal_2", "focal_3", "label_smoothing"]

MAX_CLASSES = 32


class Probe(NamedTuple):
    blocks: int
    rate: float | None
    """None stands for `learning_rate`."""
    loss: PlaneLoss


class ModelSettings(Settings):
    """All that rebuilds a model and its preprocessing.

    Stored models lack the settings that came after them, so a new setting's default must change nothing.
    """

    task: Literal["detection", "planes", "statistics", "evaluation"] = "detection"
    classes: tuple[str, ...] = Field(default=("CC",), min_length=1, max_length=MAX_CLASSES)
    backbone: str = "dinov2_small"
    pretrained: bool = True
    blocks: int = Field(default=12, ge=1)
    middle_features: bool = True
    image_size: int = Field(default=544, ge=56, le=2048)
    square: bool = False
    adaptation: Literal["lora", "frozen", "full"] = "lora"
    lora_rank: int = Field(default=8, ge=1, le=128)
    lora_alpha: float = Field(default=16, gt=0)
    lora_targets: Literal["qv", "all"] = "qv"
    lora_blocks: int | None = Field(default=None, ge=1)
    neck: Literal["sppf", "pyramid"] = "sppf"
    head_width: int = Field(default=128, ge=16, le=1024, multiple_of=4)
    heads: int = Field(default=1, ge=1, le=16)
    fine_grid: bool = False
    scales: int = Field(default=1, ge=1, le=3)
    nms_iou: float = Field(default=0.6, gt=0, le=1)
    box_voting: bool = False
    plane_head: Literal["patches", "linear"] = "patches"
    views: int = Field(default=1, ge=1, le=5)
    probe_blocks: tuple[Annotated[int, Field(ge=1)], ...] = Field(default=(4,), min_length=1, max_length=8)
    probe_rates: tuple[Annotated[float, Field(gt=0)], ...] = Field(default=(), max_length=16)
    losses: tuple[PlaneLoss, ...] = Field(default=("label_smoothing",), min_length=1, max_length=5)

    @property
    def record(self) -> BackboneRecord:
        return BACKBONES[self.backbone]

    @property
    def probes(self) -> list[Probe]:
        """The classifiers that learn side by side. Validation picks one."""
        return [Probe(*one) for one in product(self.probe_blocks, self.probe_rates or (None,), self.losses)]

    @model_validator(mode="wrap")
    @classmethod
    def _with_recipe(cls, values: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """What the recipe fills in still counts as unset, so that it follows a later change of backbone or protocol."""
        if not isinstance(values, Mapping):
            return handler(values)
        settings = handler({**recipe_for(values), **values})
        object.__setattr__(settings, "__pydantic_fields_set__", set(values))
        return settings

    @model_validator(mode="after")
    def _fits_the_backbone(self) -> Self:
        if self.record.family == "yolo":
            if self.adaptation != "full" or self.task == "planes":
                raise ValueError(f"{self.backbone} is a detector that trains whole; use `adaptation: full`")
        elif not self.pretrained:
            raise ValueError("only YOLO26 can start from random weights; remove `pretrained: false`")
        elif self.record.family == "cnn":
            if self.task == "planes":
                raise ValueError(f"{self.backbone} only detects; for planes use a transformer, such as dinov2_small")
            if self.neck != "pyramid":
                raise ValueError(f"{self.backbone} needs `neck: pyramid`")
        elif self.blocks > self.record.depth:
            raise ValueError(f"`blocks` is {self.blocks}, but {self.backbone} has {self.record.depth}")
        if self.neck == "pyramid" and (self.fine_grid or self.scales > 1):
            raise ValueError("`fine_grid` and `scales` need `neck: sppf`, and a transformer as `backbone`")
        if self.task == "planes":
            if len(self.classes) < 2:
                raise ValueError("`classes` needs two or more planes to tell apart")
            if len(self.probes) > 1 and (self.plane_head, self.adaptation) != ("linear", "frozen"):
                raise ValueError(
                    "only linear heads on a frozen backbone can learn side by side; give one value each for "
                    "`probe_blocks`, `probe_rates` and `losses`, and compare others with `fedcc study`"
                )
            if self.plane_head == "linear" and max(self.probe_blocks) > self.blocks:
                raise ValueError(f"`probe_blocks` asks for more than the {self.blocks} `blocks` in use")
        return self

    @field_validator("backbone")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in BACKBONES:
            raise ValueError(f"choose from {', '.join(BACKBONES)}")
        return name

    @field_validator("classes", "probe_blocks", "probe_rates", "losses", mode="before")
    @classmethod
    def _one_value(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | int | float) else value

    @field_validator("classes")
    @classmethod
    def _distinct(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) < len(names):
            raise ValueError("list each class once")
        return names


class JobSettings(ModelSettings):
    """docs/settings.md describes each setting."""

    protocol: Literal["patches", "probe", "finetune"] = "patches"
    seed: int = Field(default=0, ge=0, lt=2**32)
    rounds: int = Field(default=20, ge=1, le=10_000)
    patience: int | None = Field(default=None, ge=1)
    local_epochs: int = Field(default=1, ge=1, le=1_000)
    min_local_steps: int = Field(default=1, ge=1, le=1_000)
    head_rounds: int = Field(default=4, ge=0)
    choose_head_rounds: bool = True
    head_epochs: int = Field(default=3, ge=1, le=1_000)
    background_share: float = Field(default=1, gt=0, le=1)
    """Has no effect: a job must not choose which frames are drawn. Stored models, jobs and studies hold it."""
    balance: float = Field(default=0, ge=0, le=1)
    batch_size: int = Field(default=8, ge=1)
    micro_batch: int = Field(default=3, ge=1, le=1_024)
    learning_rate: float = Field(default=1e-3, gt=0)
    lora_learning_rate: float | None = Field(default=None, gt=0)
    backbone_learning_rate: float = Field(default=1e-4, gt=0)
    proximal_mu: float = Field(default=0, ge=0)
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: float = Field(default=5e-4, ge=0)
    augment: bool = True
    crop_share: float = Field(default=1, ge=0.5, le=1)
    assigner_floors: bool = True
    min_validation_score: float | None = Field(default=None, ge=0, le=1)
    quorum: int | None = Field(default=None, ge=1)
    round_timeout_minutes: float = Field(default=720, gt=0)
    silence_timeout_minutes: float = Field(default=3, gt=0)
    demo: Mapping[str, Any] = {}

    @model_validator(mode="after")
    def _valid_demo(self) -> Self:
        if self.demo:
            type(self).model_validate(self._demo_values())
        return self

    def _demo_values(self) -> dict[str, Any]:
        return {**self.model_dump(), **self.demo, "demo": {}}

    def for_data(self, phantom: bool) -> Self:
        """The settings in force: the `demo` block applies only when every site is a phantom."""
        return self.model_validate(self._demo_values()) if phantom else self.model_copy(update={"demo": {}})

    def overridden(self, overrides: Mapping[str, Any], source: str = "--set") -> Self:
        """Apply `--set` values, which win over the `demo` block too."""
        demo = {key: value for key, value in self.demo.items() if key not in overrides}
        return self.parse({**self.model_dump(exclude_unset=True), "demo": demo, **overrides}, source)

    @property
    def head_round_count(self) -> int:
        """How many rounds train the head alone. The last round never does, nor any of YOLO or the pyramid neck."""
        has_feature_cache = self.record.family != "yolo" and (self.neck == "sppf" or self.task == "planes")
        return min(self.head_rounds, self.rounds - 1) if has_feature_cache else 0

    def head_only(self, round_: int) -> bool:
        """Whether this round, counted from 1, trains the head alone."""
        return round_ <= self.head_round_count


FAULT_SETTINGS = frozenset({"quorum", "round_timeout_minutes", "silence_timeout_minutes", "min_validation_score"})
"""They say when to give up on a site or a run, not what is learned, so a resumed run may change them."""
