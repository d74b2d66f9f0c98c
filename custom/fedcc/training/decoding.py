"""From the head's output to detections."""

import torch
from torchvision.ops import nms

from fedcc.training.metrics import MIN_SCORE

MAX_DETECTIONS = 100
VOTING_IOU = 0.5


def vote_on_boxes(kept_xyxy: torch.Tensor, boxes_xyxy: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """Box voting (Gidaris and Komodakis 2015): each kept box's shift to the weighted mean of those that overlap it."""
    # One coordinate at a time: torchvision's `box_iou` has a last axis of 2, which OpenVINO does not vectorise.
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = kept_xyxy.T[:, :, None], boxes_xyxy.T[:, None]
    intersection = (ax1.minimum(bx1) - ax0.maximum(bx0)).relu() * (ay1.minimum(by1) - ay0.maximum(by0)).relu()
    areas = (ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0)
    weights = (intersection > areas * (VOTING_IOU / (1 + VOTING_IOU))) * scores.square()
    totals = weights.sum(1, keepdim=True)
    # For a matrix product, OpenVINO would compile and keep a kernel for each count of boxes.
    sums = torch.stack([(weights * side).sum(1) for side in (bx0, by0, bx1, by1)], 1)
    # A box of no area overlaps nothing, so its total is 0.
    return (sums - totals * kept_xyxy) / totals.clamp(min=MIN_SCORE**2)


def decode(
    boxes_xyxy: torch.Tensor, scores: torch.Tensor, nms_iou: float, box_voting: bool = False
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """One frame's boxes, scores and classes, best first, from (cells, 4) boxes and (cells, classes) scores.

    Boxes are fractions of the frame. Whatever reaches into the padding is clipped.
    """
    cells, classes = (scores >= MIN_SCORE).nonzero().unbind(1)
    boxes_xyxy, scores = boxes_xyxy[cells], scores[cells, classes]
    # Moved apart, the boxes of different classes never suppress each other. The margin is for the smallest frames.
    separated_xyxy = boxes_xyxy + 16 * classes[:, None]
    kept = nms(separated_xyxy, scores, nms_iou)[:MAX_DETECTIONS]
    kept_xyxy = boxes_xyxy[kept]
    if box_voting:
        kept_xyxy = kept_xyxy + vote_on_boxes(separated_xyxy[kept], separated_xyxy, scores)
    return kept_xyxy.clamp(0, 1), scores[kept], classes[kept]
