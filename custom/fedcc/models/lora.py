"""Low-rank adapters (Hu et al. 2021) on a ViT's linear layers, through peft, and on a CNN's convolutions."""

import torch
from torch import nn
from torch.nn.utils import parametrize

from fedcc.settings.job import ModelSettings


class SplitQkv(nn.Module):
    """timm's fused projection as three layers, so that Q and V can each have an adapter and K none."""

    def __init__(self, fused: nn.Linear) -> None:
        super().__init__()
        width, biased = fused.in_features, fused.bias is not None
        self.q, self.k, self.v = (nn.Linear(width, width, biased, device="meta") for _ in range(3))
        for name, tensor in fused.named_parameters():
            for layer, part in zip(self.children(), tensor.detach().chunk(3), strict=True):
                setattr(layer, name, nn.Parameter(part, requires_grad=False))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.q(tokens), self.k(tokens), self.v(tokens)], dim=-1)


def add_vit_lora(vit: nn.Module, settings: ModelSettings) -> None:
    """Add adapters in place. They start as no change, and are the ViT's only trainable parameters.

    The backward pass ends at the first block that has one.
    """
    # peft takes seconds to import, and a CNN does not need it. The import creates tensors, which must not be meta.
    with torch.device("cpu"):
        from peft import LoraConfig, inject_adapter_in_model

    adapted = range(settings.blocks)[-(settings.lora_blocks or settings.blocks) :]
    if settings.lora_targets == "qv":
        for block in adapted:
            attention = vit.get_submodule(f"blocks.{block}.attn")
            assert isinstance(attention.qkv, nn.Linear)
            attention.qkv = SplitQkv(attention.qkv)
    layers = settings.record.lora_targets[settings.lora_targets]
    targets = [f"blocks.{block}.{layer}" for block in adapted for layer in layers]
    inject_adapter_in_model(
        LoraConfig(r=settings.lora_rank, lora_alpha=settings.lora_alpha, target_modules=targets), vit
    )


class LowRankUpdate(nn.Module):
    """Adds a low-rank product to a kernel. peft's two extra convolutions would cost more than a small CNN's own."""

    def __init__(self, kernel: torch.Tensor, rank: int, alpha: float) -> None:
        super().__init__()
        self.lora_A, self.lora_B = nn.Linear(kernel[0].numel(), rank, False), nn.Linear(rank, len(kernel), False)
        nn.init.zeros_(self.lora_B.weight)
        self._scale = alpha / rank

    def forward(self, kernel: torch.Tensor) -> torch.Tensor:
        with torch.autocast(kernel.device.type, enabled=False):
            return kernel.flatten(1).addmm(self.lora_B.weight, self.lora_A.weight, alpha=self._scale).view_as(kernel)


class Offset(nn.Module):
    """Adds a trainable vector. It starts at zero, so a server can create it without the pretrained weights."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.lora_offset = nn.Parameter(torch.zeros(size))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return values + self.lora_offset


def add_cnn_lora(cnn: nn.Module, settings: ModelSettings) -> None:
    """Adapt each ungrouped convolution's kernel, and each BatchNorm's scale and bias, in place."""
    for layer in list(cnn.modules()):
        if isinstance(layer, nn.Conv2d) and layer.groups == 1:
            update = LowRankUpdate(layer.weight, settings.lora_rank, settings.lora_alpha)
            parametrize.register_parametrization(layer, "weight", update, unsafe=True)
        elif isinstance(layer, nn.BatchNorm2d):
            for name in ("weight", "bias"):
                parametrize.register_parametrization(layer, name, Offset(layer.num_features), unsafe=True)


def merge_lora(model: nn.Module) -> None:
    """Fold each adapter into its layer, in place."""
    for name, module in list(model.named_modules()):
        if hasattr(module, "get_base_layer"):  # one of peft's layers
            module.merge()
            model.set_submodule(name, module.get_base_layer())
        elif parametrize.is_parametrized(module):
            for tensor_name, _ in list(module.get_submodule("parametrizations").named_children()):
                parametrize.remove_parametrizations(module, tensor_name)


def fuse_qkv(model: nn.Module) -> None:
    """After `merge_lora`, give the model timm's own layout again."""
    for name, module in list(model.named_modules()):
        if isinstance(module, SplitQkv):
            fused = nn.Linear(module.q.in_features, 3 * module.q.in_features, module.q.bias is not None, device="meta")
            for key, _ in module.q.named_parameters():
                setattr(fused, key, nn.Parameter(torch.cat([getattr(layer, key) for layer in module.children()])))
            model.set_submodule(name, fused)
