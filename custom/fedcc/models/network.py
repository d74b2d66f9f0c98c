"""What every model has in common: which of its tensors are shared, and how fast each learns."""

from collections.abc import Callable

import torch
from torch import nn

from fedcc.errors import ErrorKind, FedccError
from fedcc.models.backbone import Backbone, is_trainable
from fedcc.models.tensors import Shapes, Tensors, tensor_fault, tensor_kind
from fedcc.models.vit import VitBackbone, create_vit
from fedcc.settings.job import JobSettings, ModelSettings


class Network(nn.Module):
    def _shared(self) -> dict[str, torch.Tensor]:
        """The trainable parameters and BatchNorm's statistics, without its integer counters."""
        return {
            **{name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad},
            **{
                f"{name}.{statistic}": layer.get_buffer(statistic)
                for name, layer in self.named_modules()
                if isinstance(layer, nn.BatchNorm2d) and is_trainable(layer)
                for statistic in ("running_mean", "running_var")
            },
        }

    def shared_shapes(self) -> Shapes:
        return {name: tuple(tensor.shape) for name, tensor in self._shared().items()}

    def shared_tensors(self) -> Tensors:
        return {name: tensor.numpy(force=True).copy() for name, tensor in self._shared().items()}

    @torch.no_grad()
    def load_shared(self, tensors: Tensors) -> None:
        if fault := tensor_fault(tensors, self.shared_shapes()):
            raise FedccError(f"the model {fault}; use the same FedCC version everywhere", ErrorKind.VERSION)
        for name, tensor in self._shared().items():
            tensor.copy_(torch.tensor(tensors[name]))

    def peak_rate(self, name: str, settings: JobSettings) -> float:
        """The learning rate of the parameter `name`, before the schedule."""
        return settings.learning_rate


class BackboneNetwork[B: Backbone](Network):
    """A backbone, its adaptation, and a head."""

    def __init__(
        self, settings: ModelSettings, seed: int, backbone: Callable[[], B], head: Callable[[B], nn.Module]
    ) -> None:
        """`seed` draws the starting values of the head and the adapters."""
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.backbone = backbone()
            self.head = head(self.backbone)
            self.backbone.requires_grad_(settings.adaptation == "full")
            if settings.adaptation == "lora":
                self.backbone.add_lora(settings)

    def peak_rate(self, name: str, settings: JobSettings) -> float:
        rates = {"backbone": settings.backbone_learning_rate, "lora": settings.lora_learning_rate}
        return rates.get(tensor_kind(name)) or settings.learning_rate


class VitNetwork(BackboneNetwork[VitBackbone]):
    """A transformer, and heads that can also train on its stored features."""

    views = 1
    """How many views of a frame its stored features hold."""

    def __init__(
        self, settings: ModelSettings, weights: Tensors | None, seed: int, head: Callable[[VitBackbone], nn.Module]
    ) -> None:
        super().__init__(settings, seed, lambda: create_vit(settings, weights), head)

    def maps(self, frames: torch.Tensor, first_only: bool = False) -> list[torch.Tensor]:
        """What the head reads. The first map is all that it needs in head rounds."""
        return self.backbone(frames, first_only)

    def forward(self, frames: torch.Tensor, features: torch.Tensor | None = None, member: int | None = None) -> list:
        """Each head's output. Given the first of the `maps`, only the head runs."""
        maps = self.maps(frames) if features is None else [features]
        return self.head(self.backbone.pad(frames), *maps, member=member)
