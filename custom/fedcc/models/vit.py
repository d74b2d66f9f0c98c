"""The vision transformers, from grey frames to feature maps."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import timm
import torch
from torch import nn

from fedcc.models.attention import select_attention_kernel
from fedcc.models.backbone import Backbone, load_strictly
from fedcc.models.lora import add_vit_lora
from fedcc.models.positions import GridResampler, RotaryGrid
from fedcc.models.tensors import Tensors
from fedcc.settings.job import ModelSettings


class Features(NamedTuple):
    summary: torch.Tensor
    """(batch, channels): the class token or, if there is none, the mean of the patches."""
    patches: torch.Tensor
    """(batch, channels, rows, columns)."""


class VitBackbone(Backbone):
    """The first `blocks` blocks of a pretrained ViT with a class token and learned positions: DINOv2, or an MAE.

    It gives the last block's feature map. With `middle_features`, that of the block half way up comes before it.
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, settings: ModelSettings, weights: Tensors | None) -> None:
        """With `weights=None` the module has shapes, but its values are meaningless."""
        super().__init__()
        record = settings.record
        self.patch_px = record.patch_px
        with torch.device("meta"):
            self.vit = timm.create_model(record.architecture, num_classes=0, **self._options())
        if weights is None:
            self.vit.to_empty(device="cpu")
        else:
            load_strictly(self.vit, weights, settings.backbone)
        self.vit.blocks = self.vit.blocks[: settings.blocks]
        last = settings.blocks - 1
        self.taps = sorted({last // 2, last}) if settings.middle_features else [last]
        self.widths, self.strides_px = [self.vit.num_features] * len(self.taps), [self.patch_px] * len(self.taps)
        self._prepare(math.ceil(settings.image_size / self.patch_px))
        self.register_buffer("mean", 255 * torch.tensor(record.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(record.std).view(1, 3, 1, 1), persistent=False)

    def _options(self) -> dict[str, Any]:
        return {"weight_init": "skip"}

    def _prepare(self, longest_side: int) -> None:
        self.resample = GridResampler(self.vit.patch_embed.grid_size[0], longest_side)

    def _enter(self, patches: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        """From (batch, rows, columns, channels): the first block's input, and what else each block takes."""
        vit, (batch, rows, columns, _) = self.vit, patches.shape
        patches = patches + self.resample(vit.pos_embed[0, 1:], rows, columns)
        return torch.cat([(vit.cls_token + vit.pos_embed[:, :1]).expand(batch, -1, -1), patches.flatten(1, 2)], 1), {}

    def _leave(self, tokens: torch.Tensor, rows: int, columns: int) -> Features:
        tokens = self.vit.norm(tokens)
        patches = tokens[:, self.vit.num_prefix_tokens :].unflatten(1, (rows, columns))
        return Features(tokens[:, 0], patches.permute(0, 3, 1, 2))

    def add_lora(self, settings: ModelSettings) -> None:
        add_vit_lora(self.vit, settings)

    def features(
        self, frames: torch.Tensor, taps: Sequence[int], hide: Callable[[torch.Tensor], torch.Tensor] | None = None
    ) -> list[Features]:
        """After each of the blocks `taps`, of (batch, 1, height, width) grey levels 0..255.

        `hide` may replace some of the embedded patches, (batch, rows, columns, channels).
        """
        patches = self.vit.patch_embed.proj((self.pad(frames) - self.mean) / self.std).permute(0, 2, 3, 1)
        tokens, extra = self._enter(hide(patches) if hide else patches)
        found = []
        for number, block in enumerate(self.vit.blocks[: taps[-1] + 1]):
            tokens = block(tokens, **extra)
            if number in taps:
                found.append(self._leave(tokens, patches.shape[1], patches.shape[2]))
        return found

    def forward(self, frames: torch.Tensor, first_only: bool = False) -> list[torch.Tensor]:
        with select_attention_kernel(frames):
            return [one.patches for one in self.features(frames, self.taps[:1] if first_only else self.taps)]


class Dinov3Backbone(VitBackbone):
    """Rotary positions, and four register tokens."""

    def _options(self) -> dict[str, Any]:
        return {}

    def _prepare(self, longest_side: int) -> None:
        self.vit.rope = None
        self.rotary = RotaryGrid(self.vit.blocks[0].attn.head_dim, longest_side)
        for block in self.vit.blocks:
            block.attn.qkv_bias_separate = True  # else timm reads the layer's weight, and passes an adapter by
            block.attn.k_bias = torch.zeros(self.width)

    def _enter(self, patches: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        batch, rows, columns, _ = patches.shape
        prefix = torch.cat([self.vit.cls_token, self.vit.reg_token], 1).expand(batch, -1, -1)
        return torch.cat([prefix, patches.flatten(1, 2)], 1), {"rope": self.rotary(rows, columns)}


class SamBackbone(VitBackbone):
    """Windowed attention, no class token, and a neck to 256 channels. As in SAM, frames are padded to a square."""

    def _options(self) -> dict[str, Any]:
        return {}

    def _prepare(self, longest_side: int) -> None:
        super()._prepare(longest_side)
        self.side = longest_side
        for block in self.vit.blocks:
            block.attn.fused_attn = False  # timm's call has three axes, which neither fuses nor exports

    def _enter(self, patches: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        # SAM pads after normalising, and a patch of zeros is embedded as the bias.
        bias, (batch, rows, columns, channels) = self.vit.patch_embed.proj.bias, patches.shape
        square = nn.functional.pad(patches - bias, (0, 0, 0, self.side - columns, 0, self.side - rows)) + bias
        positions = self.resample(self.vit.pos_embed[0].flatten(0, 1), self.side, self.side)
        return square.reshape(batch, self.side, self.side, channels) + positions, {}

    def _leave(self, tokens: torch.Tensor, rows: int, columns: int) -> Features:
        patches = self.vit.neck(tokens.permute(0, 3, 1, 2))
        for axis, count in ((2, rows), (3, columns)):  # an export cannot prove a slice's length
            patches = patches.index_select(axis, torch.arange(count, device=tokens.device))
        return Features(patches.mean((2, 3)), patches)


def create_vit(settings: ModelSettings, weights: Tensors | None) -> VitBackbone:
    return {"vit": VitBackbone, "dinov3": Dinov3Backbone, "sam": SamBackbone}[settings.record.family](settings, weights)
