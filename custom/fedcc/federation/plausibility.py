"""Whether an update can have come from the model that was sent. One that cannot would ruin the average."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedcc.federation.replies import TrainReply
from fedcc.models.network import Network
from fedcc.models.tensors import Tensors, tensor_fault
from fedcc.settings.job import JobSettings
from fedcc.training.schedule import count_epochs

MAX_STEP_RATIO = 3
"""AdamW moves a weight by about the learning rate a step at most, whatever the size of the gradient."""
MAX_STATISTIC_RATIO = 30
"""For a BatchNorm layer's means and deviations, over the largest of either in the model that was sent."""
MAX_UNKNOWN_MAGNITUDE = 1e4
"""For round 1, in which the server has neither the pretrained weights nor statistics of any frames."""


def _get_activation_scale(tensors: Tensors, layer: str) -> float:
    return float(max(np.abs(tensors[f"{layer}.running_mean"]).max(), np.sqrt(tensors[f"{layer}.running_var"].max())))


@dataclass(frozen=True)
class UpdateBounds:
    network: Network
    settings: JobSettings
    round: int
    sent: Tensors
    train_frame_counts: Mapping[str, int] | None
    """By site, from the `check` task. None in a pooled run, whose one update comes from this process."""

    def find_violation(self, site: str, reply: TrainReply, update: Tensors) -> str | None:
        if fault := tensor_fault(update, self.network.shared_shapes()):
            return fault
        if self.train_frame_counts is None:
            return None
        if reply.frames != self.train_frame_counts.get(site, reply.frames):
            return f"claims {reply.frames} frames, after the site reported {self.train_frame_counts[site]}"
        epoch_count = count_epochs(self.settings, reply.frames, self.settings.head_only(self.round))
        step_count = epoch_count * math.ceil(reply.frames / self.settings.batch_size)
        for name, tensor in update.items():
            layer, _, field = name.rpartition(".")
            if field == "running_var":
                if tensor.min() < 0:
                    return f"has a negative variance in {name!r}"
                scale, limit = _get_activation_scale(update, layer), self._get_statistic_limit(layer)
                if scale > limit:
                    return f"has statistics of up to {scale:.3g} in {layer!r}, where {limit:.3g} is plausible"
            elif field != "running_mean":
                change = np.abs(tensor.astype(np.float64) - self.sent.get(name, 0)).max()
                if change > (limit := self._get_change_limit(name, step_count)):
                    return f"changes {name!r} by {change:.3g}, where {step_count} steps allow {limit:.3g}"
        return None

    def _get_statistic_limit(self, layer: str) -> float:
        if self.round == 1:
            return MAX_UNKNOWN_MAGNITUDE
        return MAX_STATISTIC_RATIO * max(1, _get_activation_scale(self.sent, layer))

    def _get_change_limit(self, name: str, step_count: int) -> float:
        if name not in self.sent:
            return MAX_UNKNOWN_MAGNITUDE
        magnitude = float(np.abs(self.sent[name]).max())
        step_limit = self.network.peak_rate(name, self.settings) * (
            MAX_STEP_RATIO + self.settings.weight_decay * magnitude
        )
        return step_count * step_limit + 1e-6 * magnitude
