"""The interface between a pretrained network and the heads that read its feature maps."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from fedcc.errors import ErrorKind, FedccError
from fedcc.models.tensors import Tensors, tensor_fault
from fedcc.settings.job import ModelSettings


def pad_to_multiple(frames: torch.Tensor, step_px: int) -> torch.Tensor:
    """With black, right and below: at 14 px patches, 544 px becomes 546."""
    height, width = frames.shape[-2:]
    # In this form an export sees that the sizes are multiples, and does not carry remainders through every layer.
    rows, columns = ((side + step_px - 1) // step_px for side in (height, width))
    return nn.functional.pad(frames, (0, columns * step_px - width, 0, rows * step_px - height))


def to_channels_last(frames: torch.Tensor) -> torch.Tensor:
    """For one channel, where `contiguous` changes no stride and every later convolution would run channels-first."""
    return frames[:, 0, :, :, None].permute(0, 3, 1, 2)


def is_trainable(layer: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in layer.parameters())


def load_strictly(module: nn.Module, weights: Tensors, backbone: str) -> None:
    """`weights` must be exactly the module's floating-point tensors."""
    shapes = {name: tuple(one.shape) for name, one in module.state_dict().items() if one.is_floating_point()}
    if fault := tensor_fault(weights, shapes):
        message = f"the weights are not those of a {backbone}: their file {fault}. See docs/backbones.md"
        raise FedccError(message, ErrorKind.BACKBONE)
    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()}, strict=False, assign=True)


class Backbone(nn.Module, ABC):
    """Maps (batch, 1, height, width) grey levels 0..255 to a list of (batch, channels, rows, columns) feature maps."""

    widths: list[int]
    """The channel count of each map."""
    strides_px: list[int]
    """The stride of each map, in ascending order."""

    @property
    def width(self) -> int:
        return self.widths[-1]

    def pad(self, frames: torch.Tensor) -> torch.Tensor:
        """Pad `frames` to whole cells of every map."""
        return pad_to_multiple(frames, self.strides_px[-1])

    @abstractmethod
    def add_lora(self, settings: ModelSettings) -> None:
        """Add trainable adapters in place. They start as the identity."""
