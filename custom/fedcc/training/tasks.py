"""What the one loop asks of each kind of model: a batch's loss, and each frame's answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from fedcc.data.dataset import Batch, Example
from fedcc.errors import ErrorKind, FedccError
from fedcc.models.classifier import Classifier
from fedcc.models.factory import AnyNetwork
from fedcc.models.yolo import YoloDetector
from fedcc.settings.job import JobSettings
from fedcc.training.decoding import decode
from fedcc.training.evaluation import Detections
from fedcc.training.hardware import Hardware
from fedcc.training.loss import LossSums, detection_loss
from fedcc.training.plane_loss import plane_loss

IGNORED_LOGIT = -50.0
"""Replaces an unlabelled class's logit: the loss is then zero in float32, and the model gets no gradient from it."""


class BatchLoss(NamedTuple):
    """A batch's loss is its micro-batches' totals over their weights, or over 1 if that is more."""

    totals: torch.Tensor
    """One, or one for each of the probes that learn side by side."""
    weight: torch.Tensor | int


def logit_offsets(examples: Sequence[Example], settings: JobSettings) -> torch.Tensor:
    """Logit adjustment (Menon et al. 2021): in training a common plane gets a head start, so it learns none itself."""
    frames = np.bincount([kind for one in examples for kind in one.frame.classes], minlength=len(settings.classes))
    return settings.balance * torch.tensor(frames + 1.0).float().log()


def batch_loss(
    model: AnyNetwork,
    batch: Batch,
    member: int | None,
    offsets: torch.Tensor | float,
    settings: JobSettings,
    on: Hardware,
) -> BatchLoss:
    with on.autocast():
        outputs = model(batch.pixels) if batch.features is None else model(batch.pixels, batch.features, member)
    unlabelled = batch.unlabelled[:, None, : len(settings.classes)]
    if isinstance(model, YoloDetector):
        outputs["scores"] = outputs["scores"].masked_fill(unlabelled.mT, IGNORED_LOGIT)
        return BatchLoss(model.loss(outputs, batch.boxes_xyxy_px, batch.classes), len(batch.pixels))
    if isinstance(model, Classifier):
        losses = [plane_loss(logits + offsets, batch.classes[:, 0], settings.losses, unlabelled) for logits in outputs]
        return BatchLoss(torch.stack(losses).mean(0), len(batch.pixels))
    boxes = batch.boxes_xyxy_px / model.unit_px
    outputs = [one._replace(class_logits=one.class_logits.masked_fill(unlabelled, IGNORED_LOGIT)) for one in outputs]
    loss = LossSums.mean([detection_loss(one, boxes, batch.classes, settings.assigner_floors) for one in outputs])
    return BatchLoss(loss.total, loss.quality)


def require_finite(*outputs: torch.Tensor) -> None:
    """A comparison with NaN is false, so decoding would otherwise drop such a score and report no detection."""
    if not all(output.isfinite().all() for output in outputs):
        message = "the model's outputs hold NaN or infinity; train it again with a lower `learning_rate`"
        raise FedccError(message, ErrorKind.DIVERGED)


def batch_answers(model: AnyNetwork, batch: Batch, settings: JobSettings, on: Hardware) -> list[Detections]:
    if isinstance(model, Classifier):
        with on.autocast():
            scores, classes = model.probabilities(batch.pixels, batch.features).cpu().max(-1)
        require_finite(scores)
        return [Detections(np.zeros((0, 4)), *frame) for frame in zip(scores.numpy(), classes.numpy(), strict=True)]
    with on.autocast():
        boxes, scores = (part.cpu() for part in model.boxes_and_scores(batch.pixels, batch.features))
    require_finite(boxes, scores)
    found = (decode(*frame, settings.nms_iou, settings.box_voting) for frame in zip(boxes, scores, strict=True))
    return [Detections(*(part.numpy() for part in frame)) for frame in found]
