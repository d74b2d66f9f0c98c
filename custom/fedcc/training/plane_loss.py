"""The classification losses of the fetal DINOv3 paper's grid: cross-entropy, focal (Lin et al. 2017) and smoothed."""

from collections.abc import Sequence

import torch

from fedcc.settings.job import PlaneLoss

GAMMA_AND_SMOOTHING: dict[PlaneLoss, tuple[float, float]] = {
    "cross_entropy": (0, 0),
    "focal_1": (1, 0),
    "focal_2": (2, 0),
    "focal_3": (3, 0),
    "label_smoothing": (0, 0.1),
}


def plane_loss(
    logits: torch.Tensor, classes: torch.Tensor, losses: Sequence[PlaneLoss], unlabelled: torch.Tensor | None = None
) -> torch.Tensor:
    """Each probe's sum over the frames, from (batch, probes, classes) logits. The probes take `losses` in turn.

    The classes of the (batch, 1, classes) mask `unlabelled` are left out of the softmax.
    """
    if unlabelled is None:
        unlabelled = torch.zeros_like(logits[:, :1], dtype=torch.bool)
    surprise = -logits.masked_fill(unlabelled, -torch.inf).log_softmax(-1).masked_fill(unlabelled, 0)
    surprise = surprise.unflatten(1, (-1, len(losses)))
    true = surprise.take_along_dim(classes[:, None, None, None], -1)[..., 0]
    uniform = surprise.sum(-1) / (~unlabelled).sum(-1, keepdim=True)
    doubt = (-torch.expm1(-true)).clamp(min=1e-12)  # at 0, the power's gradient is undefined
    terms = [
        (1 - smoothing) * doubt[..., index] ** gamma * true[..., index] + smoothing * uniform[..., index]
        for index, (gamma, smoothing) in enumerate(GAMMA_AND_SMOOTHING[name] for name in losses)
    ]
    return torch.stack(terms, -1).sum(0).flatten()
