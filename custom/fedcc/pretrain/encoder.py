"""The network of the student and of the teachers: a backbone, a mask token, and heads for DINO and iBOT."""

import torch
from torch import nn
from torch.nn import functional

from fedcc.models.backbone import Backbone
from fedcc.models.lora import fuse_qkv, merge_lora
from fedcc.models.network import VitNetwork
from fedcc.models.tensors import Tensors
from fedcc.models.vit import Features
from fedcc.settings.pretrain import PretrainSettings

BOTTLENECK = 256


class Projection(nn.Module):
    """An MLP, and then the cosine to each prototype."""

    def __init__(self, inputs: int, width: int, prototypes: int) -> None:
        super().__init__()
        layers = nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, BOTTLENECK)
        self.mlp = nn.Sequential(*layers)
        self.prototypes = nn.Parameter(0.02 * torch.randn(prototypes, BOTTLENECK))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return (
            functional.normalize(self.mlp(tokens), dim=-1) @ functional.normalize(self.prototypes, dim=-1).T
        ).float()


class Heads(nn.Module):
    """Published weights come without these, so they start afresh."""

    def __init__(self, backbone: Backbone, settings: PretrainSettings) -> None:
        super().__init__()
        self.dino, self.ibot = (Projection(backbone.width, settings.head_width, settings.prototypes) for _ in range(2))
        self.mask_token = nn.Parameter(torch.zeros(backbone.width))


class Encoder(VitNetwork):
    head: Heads

    def __init__(self, settings: PretrainSettings, weights: Tensors) -> None:
        super().__init__(settings.model, weights, settings.seed, lambda backbone: Heads(backbone, settings))

    def encode(self, views: torch.Tensor, hidden: torch.Tensor | None = None) -> Features:
        """`hidden` says which (views, rows, columns) patches give way to the mask token."""
        hide = None if hidden is None else lambda patches: torch.where(hidden[..., None], self.head.mask_token, patches)
        summary, patches = self.backbone.features(views, self.backbone.taps, hide)[0]
        return Features(summary.float(), patches.float())

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def into_backbone(self) -> Tensors:
        """Its blocks in timm's layout, with any adapters folded in. It cannot train after this."""
        merge_lora(self)
        fuse_qkv(self)
        return {name: tensor.numpy(force=True) for name, tensor in self.backbone.vit.state_dict().items()}
