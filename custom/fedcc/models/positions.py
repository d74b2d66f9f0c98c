"""A ViT's position embeddings, for a frame's own grid of patches."""

import torch
from torch import nn
from torch.nn import functional


class GridResampler(nn.Module):
    """timm's antialiased bicubic resampling, as two small matrix products.

    They are quicker, and mean the same in every ONNX runtime, which antialiased resizing does not.
    """

    weights: torch.Tensor

    def __init__(self, stored_side: int, longest_side: int) -> None:
        super().__init__()
        identity = torch.eye(stored_side)[None, None]
        weights = torch.zeros(longest_side + 1, longest_side, stored_side)
        for side in range(1, longest_side + 1):
            weights[side, :side] = functional.interpolate(identity, (side, stored_side), mode="bicubic", antialias=True)
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, embeddings: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
        """(stored_side * stored_side, channels) to (rows, columns, channels)."""
        side = self.weights.shape[-1]
        with torch.autocast(embeddings.device.type, enabled=False):
            by_row = self.weights[rows, :rows] @ embeddings.reshape(side, -1)
            return self.weights[columns, :columns] @ by_row.reshape(rows, side, -1)


class RotaryGrid(nn.Module):
    """DINOv3's rotary embedding, from tables: its formula would fix an export's size, and suffer in bf16."""

    waves: torch.Tensor

    def __init__(self, head_width: int, longest_side: int, base: float = 100) -> None:
        super().__init__()
        periods = base ** (torch.arange(head_width // 4) / (head_width // 4))
        sides = torch.arange(longest_side + 1).clamp(min=1)[:, None]
        places = 2 * (torch.arange(longest_side) + 0.5) / sides - 1
        angles = 2 * torch.pi * places[..., None] / periods
        self.register_buffer("waves", torch.stack([angles.sin(), angles.cos()], -2), persistent=False)

    def forward(self, rows: int, columns: int) -> torch.Tensor:
        """(rows * columns, 2 * head_width): the sines and then the cosines, as timm's attention takes them."""
        down = self.waves[rows, :rows, None].expand(-1, columns, -1, -1)
        across = self.waves[columns, None, :columns].expand(rows, -1, -1, -1)
        return torch.cat([down, across, down, across], -1).flatten(2).flatten(0, 1)
