"""A feature pyramid (Lin et al. 2017) under one detection layer, for targets that are thinner than a cell."""

import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from fedcc.models.backbone import Backbone, to_channels_last
from fedcc.models.head import START_BIN_SLOPE, START_SCORE, HeadOutput, conv, decode_cells
from fedcc.settings.job import ModelSettings

BIN_DISTANCES = (-1, -0.5, 0, 0.5, 1, 1.5, 2, 2.75, 3.75, 5, 7, 10, 14, 19, 26, 36)
"""In cells. Negative distances let a cell predict a thin box that does not contain the cell's centre."""
DETAIL_WIDTHS = (16, 32, 48)


class DetailBranch(nn.Module):
    """A map with four cells for each patch of a ViT: a small CNN of the frame, beside the upsampled patch features."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        first, second, third = DETAIL_WIDTHS
        self.width = third + width
        self.stem = nn.Sequential(
            conv(1, first, 3, stride=2),
            conv(first, second, 3, stride=2),
            conv(second, second, 3),
            conv(second, third, 3, stride=2),
            conv(third, third, 3),
        )
        self.upsample = nn.Sequential(conv(inputs, 4 * width, 1), nn.PixelShuffle(2))

    def forward(self, frames: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        """`frames` are padded to whole patches. At 16 px a patch, the stem's stride of 8 is half a patch."""
        rows, columns = features.shape[-2:]
        pixels = functional.interpolate(frames / 64 - 1, (16 * rows, 16 * columns), mode="bilinear")
        return torch.cat([self.stem(to_channels_last(pixels)), self.upsample(features)], 1)


class PyramidHead(nn.Module):
    bin_distances: torch.Tensor

    def __init__(self, settings: ModelSettings, backbone: Backbone) -> None:
        super().__init__()
        width, widths, self.detail = settings.head_width, backbone.widths, None
        self.cell_px = backbone.strides_px[0]
        if settings.record.family != "cnn":
            self.detail = DetailBranch(sum(widths), width)
            widths, self.cell_px = [self.detail.width, sum(widths)], self.cell_px // 2
        self.laterals = nn.ModuleList(conv(inputs, width, 1) for inputs in widths)
        self.merges = nn.ModuleList(conv(width, width, 3) for _ in widths)
        self.sides = nn.Sequential(conv(width, width, 3), nn.Conv2d(width, 4 * len(BIN_DISTANCES), 1))
        self.scores = nn.Sequential(conv(width, width, 3), nn.Conv2d(width, len(settings.classes), 1))
        start_logits = START_BIN_SLOPE * (torch.arange(len(BIN_DISTANCES)) - BIN_DISTANCES.index(1)).abs()
        self.sides[1].bias = nn.Parameter(start_logits.repeat(4))
        self.scores[1].bias = nn.Parameter(torch.full((len(settings.classes),), math.log(START_SCORE)))
        self.register_buffer("bin_distances", torch.tensor(BIN_DISTANCES), persistent=False)

    def forward(self, frames: torch.Tensor, maps: Sequence[torch.Tensor]) -> HeadOutput:
        """From padded frames and the backbone's maps of them."""
        if self.detail:
            features = torch.cat(list(maps), 1).contiguous(memory_format=torch.channels_last)
            maps = [self.detail(frames, features), features]
        cells = self.merges[-1](self.laterals[-1](maps[-1]))
        for level in reversed(range(len(maps) - 1)):
            cells = self.merges[level](
                self.laterals[level](maps[level]) + functional.interpolate(cells, scale_factor=2)
            )
        return decode_cells(self.sides(cells), self.scores(cells), self.bin_distances, 1, 1)
