"""The detection loss of the FedCC paper's equation 6: CIoU, BCE and distribution focal loss (Li et al. 2020)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn import functional

from fedcc.models.head import HeadOutput
from fedcc.training.assigner import assign_cells, compute_ciou

BOX_WEIGHT, CLASS_WEIGHT, DFL_WEIGHT = 7.5, 0.5, 1.5


class LossSums(NamedTuple):
    """Sums over frames. A batch's loss is its `total` over `max(quality, 1)`, so micro-batches simply add up."""

    box: torch.Tensor
    classes: torch.Tensor
    dfl: torch.Tensor
    quality: torch.Tensor

    @classmethod
    def mean(cls, losses: Sequence[LossSums]) -> LossSums:
        return cls(*(torch.stack(terms).mean() for terms in zip(*losses, strict=True)))

    @property
    def total(self) -> torch.Tensor:
        return BOX_WEIGHT * self.box + CLASS_WEIGHT * self.classes + DFL_WEIGHT * self.dfl


def distribution_focal_loss(side_logits: torch.Tensor, distances: torch.Tensor, bins: torch.Tensor) -> torch.Tensor:
    """Cross-entropy against each distance shared between its two nearest `bins`, averaged over a cell's sides."""
    # How far each distance has passed through each interval. The differences are the linear interpolation weights.
    passed = ((distances[..., None] - bins[:-1]) / bins.diff()).clamp(0, 1)
    target = functional.pad(passed, (1, 0), value=1) - functional.pad(passed, (0, 1))
    return -(target * side_logits.log_softmax(-1)).sum(-1).mean(-1)


def detection_loss(output: HeadOutput, true_xyxy: torch.Tensor, true_classes: torch.Tensor, floors: bool) -> LossSums:
    """The arguments are those of `assign_cells`."""
    cells, quality = assign_cells(output, true_xyxy, true_classes, floors)
    class_count, per_box = output.class_logits.shape[2], cells.shape[2]
    indices = (cells * class_count + true_classes.clamp(min=0)[..., None]).flatten(1)
    cells, quality, targets = cells.flatten(1), quality.flatten(1), true_xyxy.repeat_interleave(per_box, 1)
    logits = output.class_logits.flatten(1)
    target_scores = torch.zeros_like(logits).scatter_add_(1, indices, quality)
    bce = functional.binary_cross_entropy_with_logits(logits, target_scores, reduction="sum")

    # Only the assigned cells' sides get a gradient.
    side_logits = output.side_logits.take_along_dim(cells[..., None, None], 1)
    centres, steps = output.centres_xy[cells], output.steps[cells]
    boxes = output._replace(side_logits=side_logits, centres_xy=centres, steps=steps).boxes_xyxy()
    distances = torch.cat([centres - targets[..., :2], targets[..., 2:] - centres], dim=-1) / steps
    box = (quality * (1 - compute_ciou(boxes, targets))).sum()
    dfl = (quality * distribution_focal_loss(side_logits, distances, output.bin_distances)).sum()
    return LossSums(box, bce, dfl, quality.sum())
