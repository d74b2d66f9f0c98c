"""Four cells for each patch. A target one patch high needs finer positions than the backbone's grid gives."""

import torch
from torch import nn
from torch.nn import functional

CELLS_PER_SIDE = 2
EDGE_WIDTH = 16


class FineGrid(nn.Module):
    """Spreads each patch's features over its cells, and adds what two small convolutions see in the frame itself."""

    def __init__(self, inputs: int, outputs: int, patch_px: int) -> None:
        super().__init__()
        cell_px = patch_px // CELLS_PER_SIDE
        before, after = cell_px // 2, cell_px - cell_px // 2
        self.spread = nn.Conv2d(inputs, outputs * CELLS_PER_SIDE**2, 1, bias=False)
        # Each cell sees its own pixels and half of each neighbour's. As channels, they train far quicker on a CPU.
        self.cells = nn.Sequential(nn.ZeroPad2d((before, after, before, after)), nn.PixelUnshuffle(cell_px))
        self.edges = nn.Sequential(
            nn.Conv2d(cell_px**2, EDGE_WIDTH, 2, bias=False),
            nn.BatchNorm2d(EDGE_WIDTH),
            nn.SiLU(),
            nn.Conv2d(EDGE_WIDTH, outputs, 3, padding=1, bias=False),
        )
        self.join = nn.Sequential(nn.BatchNorm2d(outputs), nn.SiLU())

    def forward(self, features: torch.Tensor, frames: torch.Tensor) -> torch.Tensor:
        """`frames` are grey levels 0..255, padded to whole patches."""
        edges = self.edges(self.cells(frames / 64 - 1).contiguous(memory_format=torch.channels_last))
        return self.join(edges + functional.pixel_shuffle(self.spread(features), CELLS_PER_SIDE))
