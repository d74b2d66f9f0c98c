"""DINO + iBOT + 0.1 KoLeo, from lightly, and Gram anchoring."""

from typing import NamedTuple

import torch
from lightly.loss import DINOLoss, IBOTPatchLoss, KoLeoLoss
from torch import nn
from torch.nn import functional

KOLEO_WEIGHT, GRAM_WEIGHT = 0.1, 2.0
STUDENT_TEMPERATURE = 0.1
SINKHORN_ROUNDS = 3


class Losses(NamedTuple):
    dino: torch.Tensor
    ibot: torch.Tensor
    koleo: torch.Tensor
    gram: torch.Tensor

    @property
    def total(self) -> torch.Tensor:
        return self.dino + self.ibot + KOLEO_WEIGHT * self.koleo + GRAM_WEIGHT * self.gram


def balanced(logits: torch.Tensor, temperature: float) -> torch.Tensor:
    """Sinkhorn-Knopp: (tokens, prototypes) logits whose softmax at `temperature` uses all prototypes about equally."""
    log_shares = logits / temperature
    for _ in range(SINKHORN_ROUNDS):
        log_shares = log_shares.log_softmax(0).log_softmax(1)
    return log_shares * temperature


class Objective(nn.Module):
    """The teacher's logits come `balanced`, so lightly's own running centres stay at zero."""

    def __init__(self, prototypes: int) -> None:
        super().__init__()
        self._dino = DINOLoss(prototypes, student_temp=STUDENT_TEMPERATURE, center_momentum=1)
        self._ibot = IBOTPatchLoss(prototypes, student_temp=STUDENT_TEMPERATURE, center_momentum=1)
        self._koleo = KoLeoLoss()

    def dino(self, teacher: torch.Tensor, student: torch.Tensor, temperature: float) -> torch.Tensor:
        """From (frames, views, prototypes) logits: the mean cross-entropy over all pairs of different views."""
        return self._dino(teacher.unbind(1), student.unbind(1), teacher_temp=temperature)

    def ibot(
        self, teacher: torch.Tensor, student: torch.Tensor, hidden: torch.Tensor, temperature: float
    ) -> torch.Tensor:
        """From the (hidden patches, prototypes) logits: each view's mean cross-entropy, averaged over all views."""
        return self._ibot(teacher, student, hidden, teacher_temp=temperature)

    def koleo(self, summaries: torch.Tensor) -> torch.Tensor:
        """From (frames, views, channels). Two views of one frame are never each other's nearest neighbour."""
        return torch.stack([self._koleo(view) for view in summaries.unbind(1)]).mean()


def gram_loss(student: torch.Tensor, anchor: torch.Tensor) -> torch.Tensor:
    """The mean squared difference of the patches' cosines to each other, from (views, channels, rows, columns) maps.

    An anchor's map of a larger view is first averaged down, which smooths it.
    """
    anchor = functional.adaptive_avg_pool2d(anchor, (student.shape[2], student.shape[3]))
    ours, theirs = (functional.normalize(one.flatten(2), dim=1) for one in (student, anchor))
    return functional.mse_loss(ours.mT @ ours, theirs.mT @ theirs)
