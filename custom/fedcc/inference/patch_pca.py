"""The first three principal components of a classifier's patch features, as in the fetal DINOv3 paper's Figure 4."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from fedcc.data.dataset import examples_of
from fedcc.data.records import SiteData
from fedcc.models.factory import load_network
from fedcc.models.model_file import ModelFile
from fedcc.models.network import VitNetwork
from fedcc.report.pages import data_url, render
from fedcc.settings.site import SiteSettings

FRAMES_PER_CLASS = 2
BLANK_GREY = 5


def principal_maps(maps: Sequence[torch.Tensor], lit: Sequence[torch.Tensor]) -> list[np.ndarray]:
    """(rows, columns, 3) bytes for each (channels, rows, columns) map, on axes that all of them share.

    Only the `lit` patches count: else the first component would merely tell the scan from its black surround.
    """
    patches = torch.cat([one.movedim(0, -1)[inside] for one, inside in zip(maps, lit, strict=True)])
    mean = patches.mean(0)
    axes = torch.linalg.eigh(patches.T.cov()).eigenvectors[:, -3:].flip(1)
    low, high = ((patches - mean) @ axes).quantile(torch.tensor([0.01, 0.99]), dim=0)
    shares = (((one.movedim(0, -1) - mean) @ axes - low) / (high - low) for one in maps)
    return [(255 * one.clamp(0, 1) * inside[..., None]).byte().numpy() for one, inside in zip(shares, lit, strict=True)]


@torch.no_grad()
def pca_page(model: ModelFile, site: SiteSettings, data: SiteData) -> str:
    """Of each plane's first test frames."""
    settings, network = model.card.settings, load_network(model, site.backbone_weights).eval()
    assert isinstance(network, VitNetwork)
    backbone, examples = network.backbone, examples_of(data, "test", settings)
    by_class = ([one for one in examples if one.frame.classes == (kind,)] for kind in range(len(settings.classes)))
    shown = [one for own in by_class for one in own[:FRAMES_PER_CLASS]]
    frames = [backbone.pad(torch.from_numpy(one.pixels())[None, None]) for one in shown]
    greys = [torch.nn.functional.avg_pool2d(frame.float(), backbone.patch_px)[0, 0] for frame in frames]
    lit = [grey >= min(BLANK_GREY, float(grey.median())) for grey in greys]
    rows = []
    for one, frame, colours in zip(
        shown, frames, principal_maps([backbone(frame)[-1][0] for frame in frames], lit), strict=True
    ):
        picture = Image.fromarray(frame[0, 0].numpy())
        maps = (
            Image.fromarray(part).resize(picture.size, Image.Resampling.NEAREST)
            for part in (*np.moveaxis(colours, -1, 0), colours)
        )
        rows.append((settings.classes[one.frame.classes[0]], [data_url(part) for part in (picture, *maps)]))
    return render("pca_page.html", rows=rows, settings=settings, phantom=data.phantom)
