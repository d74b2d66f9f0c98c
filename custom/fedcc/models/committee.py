"""Several small heads on one backbone. On few labels, the mean of their outputs is far steadier than any one."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn


class Committee(nn.Module):
    def __init__(self, members: Iterable[nn.Module], inputs: int, two_maps: bool) -> None:
        super().__init__()
        if two_maps:
            # The last block's map starts with no say, so that head rounds can do without the backbone's upper half.
            self.late = nn.Conv2d(inputs, inputs, 1, bias=False)
            nn.init.zeros_(self.late.weight)
        self.members = nn.ModuleList(members)

    def forward(
        self, frames: torch.Tensor, features: torch.Tensor, late: torch.Tensor | None = None, member: int | None = None
    ) -> list[Any]:
        """Each member's output, or one member's, from padded frames and the backbone's maps of them.

        Leaving `late` out changes nothing until it has been trained with.
        """
        if late is not None:
            features = features + self.late(late)
        features = features.contiguous(memory_format=torch.channels_last)
        return [head(frames, features) for number, head in enumerate(self.members) if member in (None, number)]
