"""timm's convolutional networks as backbones, with feature maps at strides of 8, 16 and 32 px."""

from itertools import pairwise
from typing import Self

import timm
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from fedcc.models.backbone import Backbone, is_trainable, load_strictly, to_channels_last
from fedcc.models.lora import add_cnn_lora
from fedcc.models.tensors import Tensors
from fedcc.settings.job import ModelSettings


class Float32OnCpu(nn.Module):
    """For a strided depthwise convolution, whose backward pass on a CPU is over ten times slower in bf16."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not (self.training and features.is_cpu):
            return self.layer(features)
        with torch.autocast("cpu", enabled=False):
            return self.layer(features.float()).to(features.dtype)


def fold_batch_norms(module: nn.Module) -> None:
    """Fold each frozen BatchNorm into the convolution that precedes it, in place."""
    layers = [(name, layer) for name, layer in module.named_modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    for (name, convolution), (norm_name, norm) in pairwise(layers):
        if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            module.set_submodule(name, fuse_conv_bn_eval(convolution.eval(), norm.eval()))
            module.set_submodule(norm_name, getattr(norm, "act", nn.Identity()))  # timm's layer includes its activation


class CnnBackbone(Backbone):
    def __init__(self, settings: ModelSettings, weights: Tensors | None) -> None:
        """With `weights=None` the module has shapes, but its values are meaningless."""
        super().__init__()
        record = settings.record
        with torch.device("meta"):
            model = timm.create_model(record.architecture)
        if weights is None:
            model.to_empty(device="cpu")
        else:
            load_strictly(model, weights, settings.backbone)
        stages = record.stages
        self.stem = nn.Sequential(*map(model.get_submodule, record.stem))
        self.stages = nn.ModuleList(nn.Sequential(*map(model.get_submodule, stage.modules)) for stage in stages)
        self.widths = [stage.width for stage in stages]
        self.strides_px = [8 * 2**index for index in range(len(stages))]
        self._mean, self._std = (255 * sum(values) / 3 for values in (record.mean, record.std))

        # A grey frame has three equal channels, so the first convolution needs only the sum of their kernels.
        first = next(layer for layer in self.modules() if isinstance(layer, nn.Conv2d))
        first.weight, first.in_channels = nn.Parameter(first.weight.detach().sum(1, keepdim=True)), 1
        for name, layer in list(self.named_modules()):
            if isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.stride != (1, 1):
                self.set_submodule(name, Float32OnCpu(layer))
            elif isinstance(layer, nn.BatchNorm2d):
                layer.num_batches_tracked = torch.tensor(0)
                if weights is None:
                    layer.reset_running_stats()
        if settings.adaptation != "full":
            fold_batch_norms(self.stem)  # on its large maps, they would take an eighth of a training step

    def add_lora(self, settings: ModelSettings) -> None:
        # The stem stays frozen: its maps are the largest, and their backward pass would add a quarter to a step.
        add_cnn_lora(self.stages, settings)

    def train(self, mode: bool = True) -> Self:
        """A frozen BatchNorm keeps its pretrained statistics."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d) and not is_trainable(layer):
                layer.eval()
        return self

    def forward(self, frames: torch.Tensor) -> list[torch.Tensor]:
        features = self.stem(to_channels_last((self.pad(frames) - self._mean) / self._std))
        return [features := stage(features) for stage in self.stages]
