"""The views of a frame that a plane classifier learns from, and averages its answer over."""

import math
from collections.abc import Callable

import torch
from torch.nn import functional


def close_up(frames: torch.Tensor, zoom: float, degrees: float, gamma: float) -> torch.Tensor:
    """The middle, enlarged, turned and brightened: in a wide fan the head is small, and the brain in it is dark."""
    down, across = (torch.arange(length, device=frames.device) + 0.5 for length in frames.shape[2:])
    half_height, half_width = down.mean(), across.mean()
    y, x = down[:, None] - half_height, across - half_width
    cos, sin = (wave(math.radians(degrees)) / zoom for wave in (math.cos, math.sin))
    grid = torch.stack([(cos * x - sin * y) / half_width, (sin * x + cos * y) / half_height], -1)
    seen = functional.grid_sample(frames.float(), grid.expand(frames.shape[0], -1, -1, -1), align_corners=False)
    return 255 * (seen / 255) ** gamma


VIEWS: tuple[Callable[[torch.Tensor], torch.Tensor], ...] = (
    lambda frames: frames,
    lambda frames: frames.flip(2),
    lambda frames: close_up(frames.flip(3), zoom=1.4, degrees=0, gamma=0.65),
    lambda frames: close_up(frames.flip(3), zoom=1.2, degrees=20, gamma=0.8),
    lambda frames: close_up(frames.flip(2, 3), zoom=1.2, degrees=-20, gamma=0.55),
)
"""Of (batch, 1, height, width) grey levels. A head may lie tilted or either way round, with either side on top."""
