"""The plane classifier: a backbone, its adaptation, and either patch heads or a grid of linear probes."""

import torch
from torch import nn
from torch.nn import functional

from fedcc.models.committee import Committee
from fedcc.models.head import conv
from fedcc.models.network import VitNetwork
from fedcc.models.probes import Probes
from fedcc.models.tensors import Tensors
from fedcc.models.views import VIEWS
from fedcc.models.vit import VitBackbone
from fedcc.settings.job import JobSettings, ModelSettings

STRONGEST_PATCHES = 8


class PatchHead(nn.Module):
    """Looks for landmarks. Planes differ in small structures, which a mean over the whole frame washes out."""

    def __init__(self, inputs: int, width: int, classes: int) -> None:
        super().__init__()
        self.landmarks = nn.Sequential(conv(inputs, width, 1), conv(width, width, 3))
        self.classes = nn.Linear(width, classes)

    def forward(self, frames: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        """(batch, 1, classes) logits."""
        strengths = functional.pad(self.landmarks(features).flatten(2), (0, STRONGEST_PATCHES))  # for tiny frames
        return self.classes(strengths.topk(STRONGEST_PATCHES).values.mean(2))[:, None].float()


class Classifier(VitNetwork):
    def __init__(self, settings: ModelSettings, backbone_weights: Tensors | None, seed: int = 0) -> None:
        def head(backbone: VitBackbone) -> nn.Module:
            if settings.plane_head == "linear":
                return Probes(settings, backbone.width)
            classes = len(settings.classes)
            members = (PatchHead(backbone.width, settings.head_width, classes) for _ in range(settings.heads))
            return Committee(members, backbone.width, len(backbone.taps) == 2)

        super().__init__(settings, backbone_weights, seed, head)
        self.views = settings.views if settings.plane_head == "patches" else 1

    def maps(self, frames: torch.Tensor, first_only: bool = False) -> list[torch.Tensor]:
        if isinstance(self.head, Probes):
            return [self.head.summarise(self.backbone, frames)]
        # The views lie side by side as channels. A training step takes one, as its frames are augmented anyway.
        wanted = VIEWS[: 1 if self.training and not first_only else self.views]
        views = [self.backbone(view(frames), first_only) for view in wanted]
        return [torch.cat(maps, 1) for maps in zip(*views, strict=True)]

    def forward(self, frames: torch.Tensor, features: torch.Tensor | None = None, member: int | None = None) -> list:
        """Each head's logits, as the mean over the views."""
        maps = self.maps(frames) if features is None else [features]
        if isinstance(self.head, Probes):
            return self.head(*maps)
        views = zip(*(one.split(self.backbone.width, 1) for one in maps), strict=True)
        logits = [self.head(frames, *view, member=member) for view in views]
        return [torch.stack(own).mean(0) for own in zip(*logits, strict=True)]

    def peak_rate(self, name: str, settings: JobSettings) -> float:
        own = self.head.rate_of(name) if isinstance(self.head, Probes) else None
        return own or super().peak_rate(name, settings)

    def probabilities(self, frames: torch.Tensor, features: torch.Tensor | None = None) -> torch.Tensor:
        """(batch, probes, classes), from the mean of the heads' logits."""
        return torch.stack(self(frames, features)).mean(0).softmax(-1)
