"""One step of self-distillation: the student learns the teacher's answers, and the teacher follows the student."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from fedcc.models.tensors import Tensors, tensor_kind
from fedcc.pretrain.encoder import Encoder
from fedcc.pretrain.losses import Losses, Objective, balanced, gram_loss
from fedcc.pretrain.team import Team
from fedcc.pretrain.views import Views
from fedcc.settings.pretrain import PretrainSettings

WARM_UP_SHARE = 0.1
ANCHOR_SHARE = 0.2
"""The Gram anchor is the teacher as it is this far through the run, before its patches blur."""
START_TEMPERATURE = 0.04
MAX_GRADIENT_NORM = 3.0
PLAIN_ATTENTION_PATCHES = 20
"""Up to this side, a CPU in bf16 differentiates plain attention at least twice as fast as the fused kind."""


class StepReport(NamedTuple):
    loss: float
    dino: float
    ibot: float
    koleo: float
    gram: float
    spread: float
    """The mean cosine distance between the teacher's summaries of different frames. It falls to 0 in a collapse."""
    certainty: float
    """What the teacher's DINO answer tells about the view, in nats. At 0 all views get the same one."""


class Distiller:
    def __init__(self, settings: PretrainSettings, weights: Tensors, team: Team) -> None:
        self.settings, self._team, device = settings, team, team.hardware.device
        self.student, self.teacher, self._anchor = (Encoder(settings, weights).to(device) for _ in range(3))
        self._objective = Objective(settings.prototypes).to(device)
        self._parameters = self.student.trainable()
        peaks = {
            "head": settings.learning_rate,
            "lora": settings.adapter_learning_rate,
            "backbone": settings.backbone_learning_rate,
        }
        groups = [
            {
                "params": [parameter],
                "peak": peaks[tensor_kind(name)],
                "weight_decay": settings.weight_decay * (parameter.ndim == 2),
            }
            for name, parameter in self._parameters.items()
        ]
        self._optimiser = torch.optim.AdamW(groups, fused=True)
        for parameter in self._parameters.values():  # so that the state has the same tensors at every step
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            self._optimiser.state[parameter] = {"step": torch.zeros((), device=device), **moments}
        # Without bf16, a GPU computes in float32: fp16 would need a loss scale that all processes share.
        bf16 = team.hardware.precision == torch.bfloat16
        self._autocast = torch.autocast(device.type, torch.bfloat16, enabled=bf16)
        if bf16 and device.type == "cpu" and settings.global_patches <= PLAIN_ATTENTION_PATCHES:
            for block in self.student.backbone.vit.blocks:
                block.attn.fused_attn = False

    def state(self) -> dict[str, torch.Tensor]:
        """All that a step reads or changes, as the live tensors."""
        networks = {"student": self.student, "teacher": self.teacher, "anchor": self._anchor}
        state = {
            f"{role}.{name}": one.detach() for role in networks for name, one in networks[role].trainable().items()
        }
        for name, parameter in self._parameters.items():
            state |= {f"{key}.{name}": tensor for key, tensor in self._optimiser.state[parameter].items()}
        return state

    def _losses(self, views: Views, progress: float) -> tuple[Losses, torch.Tensor]:
        """A micro-batch's losses, and its spread and certainty."""
        settings, student, frames = self.settings, self.student, len(views.large)
        zoomed, small, hidden = (part.to(self._team.hardware.device).flatten(0, 1) for part in views)
        large = functional.avg_pool2d(zoomed.float(), settings.gram_zoom)
        anchored = progress > 1 - settings.gram_share
        with torch.no_grad(), self._autocast:
            taught = self.teacher.encode(large)
            targets = (
                self.teacher.head.dino(taught.summary),
                self.teacher.head.ibot(taught.patches.movedim(1, -1)[hidden]),
            )
            anchor = self._anchor.encode(zoomed).patches if anchored else None
        with self._autocast:
            with torch.set_grad_enabled(progress > settings.head_share):
                seen, glimpsed = student.encode(large, hidden), student.encode(small)
            summaries = torch.cat([one.summary.unflatten(0, (frames, -1)) for one in (seen, glimpsed)], 1)
            answers = student.head.dino(summaries), student.head.ibot(seen.patches.movedim(1, -1)[hidden])
        low, high = min(START_TEMPERATURE, settings.teacher_temperature), settings.teacher_temperature
        temperature = low + (high - low) * min(1, progress / WARM_UP_SHARE)
        dino_targets, ibot_targets = (balanced(target, temperature) for target in targets)
        losses = Losses(
            dino=self._objective.dino(dino_targets.unflatten(0, (frames, 2)), answers[0], temperature),
            ibot=self._objective.ibot(ibot_targets, answers[1], hidden, temperature),
            koleo=self._objective.koleo(summaries[:, :2]),
            gram=large.new_zeros(()) if anchor is None else gram_loss(seen.patches, anchor),
        )
        directions = functional.normalize(taught.summary[::2], dim=1)
        spread = (1 - directions @ directions.T).sum() / (frames * (frames - 1))
        shares = (dino_targets / temperature).softmax(-1)
        certainty = torch.special.entr(shares.mean(0)).sum() - torch.special.entr(shares).sum(-1).mean()
        return losses, torch.stack([spread, certainty])

    def step(self, number: int, micro_batches: Iterable[Views]) -> StepReport:
        """Step `number`, from 1, on this process's share of the batch. The backbone waits while the heads settle."""
        settings = self.settings
        progress, share = number / settings.steps, settings.micro_batch / settings.batch_size
        figures = torch.zeros(len(StepReport._fields), device=self._team.hardware.device)
        self._optimiser.zero_grad()
        for views in micro_batches:
            losses, signs = self._losses(views, progress)
            (share * losses.total).backward()
            figures += share * torch.stack([losses.total, *losses, *signs]).detach()
        gradients = [parameter.grad for parameter in self._parameters.values() if parameter.grad is not None]
        self._team.add_up([*gradients, figures])

        nn.utils.clip_grad_norm_(self._parameters.values(), MAX_GRADIENT_NORM)
        for name, group in zip(self._parameters, self._optimiser.param_groups, strict=True):
            start, length = (
                (0, settings.head_share / 2) if tensor_kind(name) == "head" else (settings.head_share, WARM_UP_SHARE)
            )
            group["lr"] = group["peak"] * min(1, max(0, progress - start) / max(length, 1e-9))
        self._optimiser.step()
        _follow(self.teacher, self.student, 1 - settings.teacher_momentum)
        if number == int(ANCHOR_SHARE * settings.steps):
            _follow(self._anchor, self.teacher, 1)
        return StepReport(*figures.tolist())


@torch.no_grad()
def _follow(follower: Encoder, leader: Encoder, share: float) -> None:
    for ours, theirs in zip(follower.trainable().values(), leader.trainable().values(), strict=True):
        ours.lerp_(theirs, share)
