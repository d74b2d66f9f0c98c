"""The detection head of the FedCC paper's Figure 3: SPPF, Conv, C2f and a detection layer, at one to three scales."""

import math
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

from fedcc.models.fine_grid import CELLS_PER_SIDE, FineGrid
from fedcc.settings.job import ModelSettings

DISTANCE_BINS = 16
"""Each side of a box is a distribution over 0..15 steps from its cell's centre."""
START_SCORE = 0.005
START_BIN_SLOPE = -0.7


class HeadOutput(NamedTuple):
    """Lengths are in the detector's `unit_px`."""

    side_logits: torch.Tensor
    """(batch, cells, 4, bins), for left, top, right and bottom."""
    class_logits: torch.Tensor
    """(batch, cells, classes)."""
    centres_xy: torch.Tensor
    """(cells, 2)."""
    steps: torch.Tensor
    """(cells, 1): the factor on `bin_distances`. It is 1, and doubles with each further scale."""
    bin_distances: torch.Tensor
    """(bins,), ascending: the distance from a cell's centre to a side that each bin stands for."""

    def boxes_xyxy(self) -> torch.Tensor:
        """(batch, cells, 4). Each side lies at the mean of its distribution."""
        # A matrix product here would be rounded to bf16 by runtimes.
        distances = (self.side_logits.softmax(-1) * self.bin_distances).sum(-1) * self.steps
        top_left = self.centres_xy - distances[..., :2]
        return torch.cat([top_left, top_left.maximum(self.centres_xy + distances[..., 2:])], dim=-1)


def decode_cells(
    sides: torch.Tensor, scores: torch.Tensor, bin_distances: torch.Tensor, cell_size: float, step: int
) -> HeadOutput:
    """From a detection layer's two (batch, channels, rows, columns) maps. The result is float32 under any autocast."""
    rows, columns = (torch.arange(count, device=sides.device) + 0.5 for count in sides.shape[-2:])
    centres_xy = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1)
    return HeadOutput(
        side_logits=sides.flatten(2).mT.unflatten(-1, (4, -1)).float(),
        class_logits=scores.flatten(2).mT.float(),
        centres_xy=centres_xy * (cell_size * step),
        steps=torch.full_like(centres_xy[:, :1], step),
        bin_distances=bin_distances,
    )


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


class Sppf(nn.Module):
    """Spatial pyramid pooling: the features beside their maxima over 5, 9 and 13 cells."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.reduce = conv(inputs, hidden, 1)
        self.mix = conv(4 * hidden, outputs, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        pyramid = [self.reduce(features)]
        for _ in range(3):
            pyramid.append(functional.max_pool2d(pyramid[-1], 5, stride=1, padding=2))
        return self.mix(torch.cat(pyramid, dim=1))


class C2f(nn.Module):
    """A cross-stage block: half of the channels also pass through a residual bottleneck."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.enter = conv(width, width, 1)
        self.bottleneck = nn.Sequential(conv(half, half, 3), conv(half, half, 3))
        self.leave = conv(width + half, width, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = self.enter(features)
        half = features.chunk(2, dim=1)[1]
        return self.leave(torch.cat([features, half + self.bottleneck(half)], dim=1))


def branch(inputs: int, hidden: int, start_logits: torch.Tensor) -> nn.Sequential:
    last = nn.Conv2d(hidden, len(start_logits), 1)
    last.bias = nn.Parameter(start_logits)
    return nn.Sequential(conv(inputs, hidden, 3), conv(hidden, hidden, 3), last)


def detection_layer(width: int, side_width: int, classes: int) -> tuple[nn.Sequential, nn.Sequential]:
    # Flat distributions would start every box 15 patches wide. Such boxes barely overlap a small target, so the
    # assigner's targets vanish and the loss falls to zero while nothing is found.
    sides = branch(width, side_width, (START_BIN_SLOPE * torch.arange(DISTANCE_BINS)).repeat(4))
    return sides, branch(width, width * 3 // 4, torch.full((classes,), math.log(START_SCORE)))


class CoarserScale(nn.Module):
    """Half as many cells each way as the scale before it, with a detection layer of its own."""

    def __init__(self, width: int, side_width: int, classes: int) -> None:
        super().__init__()
        self.down = nn.Sequential(conv(width, width, 3, stride=2), C2f(width))
        self.sides, self.scores = detection_layer(width, side_width, classes)


class DetectionHead(nn.Module):
    def __init__(self, settings: ModelSettings, inputs: int, patch_px: int) -> None:
        super().__init__()
        width, classes = settings.head_width, len(settings.classes)
        self.neck = nn.Sequential(Sppf(inputs, width * 3 // 4, width), conv(width, width, 3), C2f(width))
        self.fine, self.cell_patches, side_width = None, 1.0, max(32, width // 4)
        if settings.fine_grid:
            self.fine, self.cell_patches = FineGrid(width + inputs, width // 2, patch_px), 1 / CELLS_PER_SIDE
            width = side_width = width // 2
        self.sides, self.scores = detection_layer(width, side_width, classes)
        self.coarser = nn.ModuleList(CoarserScale(width, side_width, classes) for _ in range(settings.scales - 1))

    def _detect(self, layer: Any, cells: torch.Tensor, step: int) -> HeadOutput:
        bin_distances = torch.arange(DISTANCE_BINS, dtype=torch.float32, device=cells.device)
        return decode_cells(layer.sides(cells), layer.scores(cells), bin_distances, self.cell_patches, step)

    def forward(self, frames: torch.Tensor, features: torch.Tensor) -> HeadOutput:
        """From padded frames and their (batch, channels, rows, columns) map."""
        cells = self.neck(features)
        if self.fine:
            cells = self.fine(torch.cat([cells, features], dim=1), frames)
        outputs = [self._detect(self, cells, 1)]
        for scale in self.coarser.children():
            cells = scale.get_submodule("down")(cells)
            outputs.append(self._detect(scale, cells, 2 ** len(outputs)))
        sides, scores, centres, steps, bins = zip(*outputs, strict=True)
        return HeadOutput(torch.cat(sides, 1), torch.cat(scores, 1), torch.cat(centres), torch.cat(steps), bins[0])
