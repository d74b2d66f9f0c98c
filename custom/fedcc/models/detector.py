"""The detectors: a backbone, its adaptation, and one or more detection heads."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import nn

from fedcc.models.backbone import Backbone
from fedcc.models.cnn import CnnBackbone
from fedcc.models.committee import Committee
from fedcc.models.head import DetectionHead, HeadOutput
from fedcc.models.network import BackboneNetwork, VitNetwork
from fedcc.models.pyramid import PyramidHead
from fedcc.models.tensors import Tensors
from fedcc.models.vit import VitBackbone, create_vit
from fedcc.settings.job import ModelSettings

MAX_CANDIDATE_CELLS = 300


def as_fractions(boxes_xyxy_px: torch.Tensor, frames: torch.Tensor) -> torch.Tensor:
    height, width = frames.shape[-2:]
    x0, y0, x1, y1 = boxes_xyxy_px.unbind(-1)
    return torch.stack([x0 / width, y0 / height, x1 / width, y1 / height], -1)


def average_heads(
    outputs: Sequence[HeadOutput], frames: torch.Tensor, unit_px: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each cell's box as fractions of its frame, (batch, cells, 4), and its scores, (batch, cells, classes).

    The heads learn apart, each from its own loss, and answer with their mean.
    """
    mean = outputs[0]
    if len(outputs) > 1:
        sides, scores, *_ = zip(*outputs, strict=True)
        mean = mean._replace(side_logits=torch.stack(sides).mean(0), class_logits=torch.stack(scores).mean(0))
    return as_fractions(mean.boxes_xyxy() * unit_px, frames), mean.class_logits.sigmoid()


class Detector(VitNetwork):
    """`neck: sppf`: the paper's head on a transformer."""

    def __init__(self, settings: ModelSettings, backbone_weights: Tensors | None, seed: int = 0) -> None:
        def head(backbone: VitBackbone) -> Committee:
            members = (DetectionHead(settings, backbone.width, backbone.patch_px) for _ in range(settings.heads))
            return Committee(members, backbone.width, len(backbone.taps) == 2)

        super().__init__(settings, backbone_weights, seed, head)
        self.unit_px = self.backbone.patch_px

    def boxes_and_scores(
        self, frames: torch.Tensor, features: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        return average_heads(self(frames, features), frames, self.unit_px)


class PyramidDetector(BackboneNetwork[Backbone]):
    """`neck: pyramid`, on a CNN or a transformer."""

    head: nn.ModuleList

    def __init__(self, settings: ModelSettings, backbone_weights: Tensors | None, seed: int = 0) -> None:
        def create_backbone() -> Backbone:
            return (CnnBackbone if settings.record.family == "cnn" else create_vit)(settings, backbone_weights)

        def create_heads(backbone: Backbone) -> nn.Module:
            return nn.ModuleList(PyramidHead(settings, backbone) for _ in range(settings.heads))

        super().__init__(settings, seed, create_backbone, create_heads)
        self.unit_px = cast(PyramidHead, self.head[0]).cell_px

    def forward(self, frames: torch.Tensor) -> list[HeadOutput]:
        padded, maps = self.backbone.pad(frames), self.backbone(frames)
        return [head(padded, maps) for head in self.head]

    def boxes_and_scores(
        self, frames: torch.Tensor, features: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Scores below those of a frame's best `MAX_CANDIDATE_CELLS` are 0: NMS costs their count squared."""
        boxes, scores = average_heads(self(frames), frames, self.unit_px)
        padded = nn.functional.pad(scores.amax(2), (0, MAX_CANDIDATE_CELLS))  # for tiny frames
        return boxes, scores * (scores >= padded.topk(MAX_CANDIDATE_CELLS).values[:, -1:, None])
