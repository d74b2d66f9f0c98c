"""Task-aligned assignment (Feng et al. 2021, TOOD), with YOLOv8's constants: which cells answer for which box.

Every shape follows from the inputs' shapes, so a batch needs no loop and no synchronisation with the host.
"""

import math
from typing import NamedTuple

import torch

from fedcc.models.head import HeadOutput

CELLS_PER_BOX = 10
SCORE_POWER = 0.5
OVERLAP_POWER = 6.0
OVERLAP_FLOOR = 0.02
QUALITY_FLOOR = 0.7
EPSILON = 1e-7


class Assignment(NamedTuple):
    """Both are (batch, boxes, CELLS_PER_BOX)."""

    cells: torch.Tensor
    quality: torch.Tensor
    """The score that the cell should give for the box's class, 0..1. It is 0 for an unused entry."""


def compute_ciou(first_xyxy: torch.Tensor, second_xyxy: torch.Tensor) -> torch.Tensor:
    """Complete IoU (Zheng et al. 2020) of broadcast (..., 4) boxes. torchvision's has no batch axis."""
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = first_xyxy.unbind(-1), second_xyxy.unbind(-1)
    a_width, a_height, b_width, b_height = ax1 - ax0, ay1 - ay0 + EPSILON, bx1 - bx0, by1 - by0 + EPSILON
    common_width, common_height = ax1.minimum(bx1) - ax0.maximum(bx0), ay1.minimum(by1) - ay0.maximum(by0)
    intersection = common_width.clamp(min=0) * common_height.clamp(min=0)
    iou = intersection / (a_width * a_height + b_width * b_height - intersection + EPSILON)
    diagonal = (a_width + b_width - common_width).square() + (a_height + b_height - common_height).square()
    distance = (((ax0 + ax1) - (bx0 + bx1)).square() + ((ay0 + ay1) - (by0 + by1)).square()) / 4
    aspect = (2 / math.pi * (a_width.atan2(a_height) - b_width.atan2(b_height))).square()
    aspect_weight = (aspect / (1 - iou + aspect + EPSILON)).detach()
    return iou - distance / (diagonal + EPSILON) - aspect_weight * aspect


@torch.no_grad()
def assign_cells(output: HeadOutput, true_xyxy: torch.Tensor, true_classes: torch.Tensor, floors: bool) -> Assignment:
    """`true_xyxy` is (batch, boxes, 4) in the output's unit. `true_classes` is (batch, boxes), padded with -1.

    Without `floors`, a box's weight in the loss is the overlap already reached, which for a thin box stays near 0.
    """
    centres_xy, half_sizes = (
        (true_xyxy[..., :2] + true_xyxy[..., 2:]) / 2,
        (true_xyxy[..., 2:] - true_xyxy[..., :2]) / 2,
    )
    # A head with negative bins can predict a box from outside it, so a thin box gets candidates on both sides.
    reach = half_sizes.maximum(-output.bin_distances[0])[..., None]
    offsets = (output.centres_xy.T - centres_xy[..., None]).abs()
    candidate = (offsets < reach).all(2)
    # A box that slips between the cell centres would never be learned, so the nearest cell is always a candidate.
    candidate.scatter_(2, offsets.square().sum(2).argmin(2, keepdim=True), True)
    candidate &= true_classes[..., None] >= 0

    overlap = compute_ciou(true_xyxy[:, :, None], output.boxes_xyxy()[:, None]).clamp(min=OVERLAP_FLOOR * floors)
    scores = output.class_logits.mT.take_along_dim(true_classes.clamp(min=0)[..., None], 1).sigmoid()
    alignment = (scores**SCORE_POWER * overlap**OVERLAP_POWER).masked_fill(~candidate, -1)
    alignment, cells = alignment.topk(min(CELLS_PER_BOX, alignment.shape[2]))
    chosen = torch.zeros_like(candidate).scatter_(2, cells, alignment >= 0)

    # A cell that several boxes chose goes to the one that it overlaps most.
    owner = overlap.masked_fill(~chosen, -1).max(1, keepdim=True).indices
    owned = (chosen & torch.zeros_like(chosen).scatter_(1, owner, True)).gather(2, cells)

    # Scale each box's alignments so that its best cell should score the best overlap reached.
    alignment, overlap = alignment * owned, overlap.gather(2, cells) * owned
    best_quality = overlap.amax(2, keepdim=True).clamp(min=QUALITY_FLOOR * floors)
    epsilon = 1e-30 if floors else 1e-9  # YOLOv8's 1e-9 is larger than an alignment at `OVERLAP_FLOOR`
    return Assignment(cells, alignment / (alignment.amax(2, keepdim=True) + epsilon) * best_quality)
