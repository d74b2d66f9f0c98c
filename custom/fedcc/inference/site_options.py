"""The little that prediction takes from a `site.yaml`. The site's data need not be there."""

from pathlib import Path
from typing import NamedTuple

from fedcc.data.phantom.scanners import SCANNERS
from fedcc.settings.site import Rectangle, SiteSettings, site_file
from fedcc.settings.yaml_file import read_yaml


class SiteOptions(NamedTuple):
    overlay: tuple[Rectangle, ...] = ()
    backbone_weights: Path | None = None


def read_site_options(site: Path) -> SiteOptions:
    file = site_file(site)
    values = read_yaml(file)
    if isinstance(values, dict):
        values = {key: values[key] for key in ("format", "overlay", "phantom", "backbone_weights") if key in values}
        values["data"] = None if values.get("phantom") else "."
    settings = SiteSettings.parse(values, file)
    overlay = settings.overlay
    if overlay is None and settings.phantom:
        overlay = tuple(SCANNERS[settings.phantom.scanner].overlay)
    weights = settings.backbone_weights
    return SiteOptions(overlay or (), weights and file.parent / weights.expanduser())
