"""Linear probes as DINOv2 is evaluated: on the last blocks' class tokens and the last block's mean patch."""

from dataclasses import replace
from itertools import product

import torch
from torch import nn

from fedcc.models.model_file import ModelFile
from fedcc.models.vit import VitBackbone
from fedcc.settings.job import ModelSettings

PREFIX = "head.layers."


class Probes(nn.Module):
    """All of `settings.probes` on one pass of the backbone. Each learns exactly as it would alone.

    There is a layer for each count of blocks and learning rate, and its rows are the classes of each loss in turn.
    """

    def __init__(self, settings: ModelSettings, width: int) -> None:
        super().__init__()
        self._classes, self._taps = len(settings.classes), range(settings.blocks)[-max(settings.probe_blocks) :]
        self._grid = list(product(settings.probe_blocks, settings.probe_rates or (None,)))
        self._widths = [(blocks + 1) * width for blocks, _ in self._grid]
        self.layers = nn.ModuleList(nn.Linear(one, len(settings.losses) * self._classes) for one in self._widths)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def summarise(self, backbone: VitBackbone, frames: torch.Tensor) -> torch.Tensor:
        """A map of one cell."""
        found = backbone.features(frames, self._taps)
        return torch.cat([*(one.summary for one in found), found[-1].patches.mean((2, 3))], 1)[..., None, None]

    def rate_of(self, name: str) -> float | None:
        return self._grid[int(name.split(".")[2])][1] if name.startswith(PREFIX) else None

    def forward(self, summary: torch.Tensor) -> list[torch.Tensor]:
        """One (batch, probes, classes) tensor of logits."""
        summary = summary.flatten(1)
        logits = [layer(summary[:, -width:]) for layer, width in zip(self.layers, self._widths, strict=True)]
        return [torch.cat(logits, 1).unflatten(1, (-1, self._classes)).float()]


def keep_probe(model: ModelFile, number: int) -> ModelFile:
    """The model that has only this one of its `settings.probes`."""
    settings = model.card.settings
    if len(settings.probes) == 1:
        return model
    probe, classes = settings.probes[number], len(settings.classes)
    layer, loss = divmod(number, len(settings.losses))
    tensors = {
        f"{PREFIX}0.{part}": model.tensors[f"{PREFIX}{layer}.{part}"][loss * classes : (loss + 1) * classes]
        for part in ("weight", "bias")
    }
    one = {"probe_blocks": (probe.blocks,), "probe_rates": (probe.rate,) if probe.rate else (), "losses": (probe.loss,)}
    return replace(
        model, card=model.card.model_copy(update={"settings": settings.model_copy(update=one)}), tensors=tensors
    )
