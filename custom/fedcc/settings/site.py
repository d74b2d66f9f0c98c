"""A site's own settings: where its data is, how its frames look, its hardware, and what it shares."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fedcc.settings.base import Settings
from fedcc.settings.phantom import PhantomSettings
from fedcc.settings.policy import SharePolicy
from fedcc.settings.yaml_file import read_yaml

SITE_FILE = "site.yaml"

Rectangle = tuple[float, float, float, float]
"""x0, y0, x1, y1 as fractions of the frame."""
MAX_OVERLAY_SHARE = 0.8


class SiteSettings(Settings):
    format: Literal[1] = 1
    data: Path | None = None
    planes: Path | None = None
    """Frames sorted by plane, for a site whose `data` has boxes."""
    phantom: PhantomSettings | None = None
    patient_id: str | None = None
    """A pattern that finds the patient in a frame's name, or in its relative path if the pattern has a `/`."""
    patient_csv: Path | None = None
    """A table with the columns `file` and `patient`, in place of `patient_id`."""
    class_names: dict[str, str] = Field(default_factory=dict)
    """The site's own class names, each with the job's name for it."""
    unlabelled_classes: tuple[str, ...] = ()
    """Classes that this site does not label, by the job's names: a missing label does not mean that one is absent."""
    unlabelled: Literal["background", "skip"] | None = None
    """What a frame with no label file is. Required once there is such a frame."""
    max_unreadable_share: float = Field(default=0.05, ge=0, le=0.5)
    split_file: Path | None = None
    """The manifest of `fedcc split`. By default the one beside `site.yaml`, if there is one."""
    confirmed_file: Path | None = None
    """The record of `fedcc confirm`. By default the one beside `site.yaml`, if there is one."""
    overlay: tuple[Rectangle, ...] | None = None
    backbone_weights: Path | None = None
    """A safetensors file, or a folder of files named after their backbones."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    threads: int | None = Field(default=None, ge=1)
    share: SharePolicy = SharePolicy()

    @field_validator("data", "planes", "patient_csv", "split_file", "confirmed_file", "backbone_weights", mode="before")
    @classmethod
    def _typed_path(cls, path: Any) -> Any:
        """Accept Windows separators, and a folder named like a number."""
        if path == "":
            raise ValueError("is empty; give a path, or remove the line")
        return str(path).replace("\\", "/") if type(path) in (str, int) else path

    @field_validator("patient_id")
    @classmethod
    def _usable_pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            compile_patient_pattern(pattern)
        return pattern

    @field_validator("unlabelled_classes", mode="before")
    @classmethod
    def _validate_class_list(cls, names: Any) -> Any:
        if names is None:
            return ()
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name.strip() for name in names):
            raise ValueError("write a list of class names, such as [palate, NT]; quote a name such as '1' or 'no'")
        return names

    @field_validator("overlay", mode="before")
    @classmethod
    def _four_numbers_each(cls, overlay: Any) -> Any:
        if not isinstance(overlay, list | tuple | None):
            raise ValueError("write a list of rectangles, such as [[0, 0, 1, 0.08]], or [] for none")
        for number, rectangle in enumerate(overlay or (), start=1):
            if not isinstance(rectangle, list | tuple) or len(rectangle) != 4:
                raise ValueError(
                    f"rectangle {number} is not four numbers; write each as `- [0, 0, 1, 0.08]`, with decimal points"
                )
        return overlay

    @field_validator("overlay")
    @classmethod
    def _inside_the_frame(cls, overlay: tuple[Rectangle, ...] | None) -> tuple[Rectangle, ...] | None:
        for x0, y0, x1, y1 in overlay or ():
            if not (0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1):
                raise ValueError(
                    f"[{x0:g}, {y0:g}, {x1:g}, {y1:g}] is no rectangle; give x0, y0, x1, y1 as fractions of the frame "
                    "from 0 to 1, not pixels, with x0 < x1 and y0 < y1"
                )
        if (share := compute_covered_share((0, 0, 1, 1), overlay or ())) > MAX_OVERLAY_SHARE:
            raise ValueError(
                f"covers {share:.0%} of the frame, and the limit is {MAX_OVERLAY_SHARE:.0%}; its rectangles are the "
                "areas to black out, such as burned-in text, and not the area to keep"
            )
        return overlay

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.data is None) == (self.phantom is None):
            raise ValueError("give exactly one of `data` (your frames) and `phantom` (synthetic frames)")
        if self.planes is not None and self.data is None:
            raise ValueError("`planes` is for a site that also has `data` with boxes; name this folder as `data`")
        if self.data is not None and self.overlay is None:
            raise ValueError("state `overlay`, the rectangles that hide burned-in text, or `overlay: []` if none")
        if self.patient_id is not None and self.patient_csv is not None:
            raise ValueError("give `patient_id` or `patient_csv`, not both")
        return self


def compute_covered_share(box: Rectangle, overlay: Sequence[Rectangle]) -> float:
    """The share of `box` that lies under the union of the `overlay` rectangles."""
    x0, y0, x1, y1 = box
    touching = [mask for mask in overlay if mask[0] < x1 and mask[2] > x0 and mask[1] < y1 and mask[3] > y0]
    area = 0.0
    for left, right in pairwise(sorted({min(max(x, x0), x1) for mask in touching for x in mask[::2]})):
        covered_to = y0
        for top, bottom in sorted(mask[1::2] for mask in touching if mask[0] <= left and right <= mask[2]):
            area += (right - left) * max(min(bottom, y1) - max(top, covered_to), 0)
            covered_to = max(covered_to, bottom)
    return area / ((x1 - x0) * (y1 - y0))


def compile_patient_pattern(pattern: str) -> re.Pattern[str]:
    """Raises ValueError unless it is clear which part of a match is the patient."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is no regular expression ({error}); an example is '^Patient\\d+'") from None
    if compiled.groups > 1 and "patient" not in compiled.groupindex:
        raise ValueError("has several groups; name the one that is the patient, as (?P<patient>...)")
    return compiled


def site_file(site: Path) -> Path:
    """The absolute path of a `site.yaml`, given the file or its folder."""
    return (site / SITE_FILE if site.is_dir() else site).absolute()


def site_name(site: Path) -> str:
    """The folder of a `site.yaml`, or `north` for `north.yaml`."""
    file = site_file(site)
    return file.parent.resolve().name if file.name == SITE_FILE else file.stem


def default_split_file(site: Path) -> Path:
    return _get_companion_file(site, "split.json")


def get_default_confirmed_file(site: Path) -> Path:
    return _get_companion_file(site, "confirmed.json")


def _get_companion_file(site: Path, name: str) -> Path:
    """`name` beside `site.yaml`, or `north.<name>` beside `north.yaml`."""
    file = site_file(site)
    return file.with_name(name if file.name == SITE_FILE else f"{file.stem}.{name}")


def load_site_settings(site: Path, *, need_overlay: bool = True) -> SiteSettings:
    """Read a `site.yaml`, given the file or its folder. Paths in the result are absolute.

    Without `need_overlay`, a missing `overlay` comes back as None, so that `fedcc check` can propose one.
    """
    file = site_file(site)
    values = read_yaml(file)
    overlay_later = not need_overlay and isinstance(values, dict) and values.get("overlay") is None
    settings = SiteSettings.parse(values | {"overlay": []} if overlay_later else values, file)
    changes: dict[str, Any] = {
        name: file.parent / value.expanduser() for name, value in settings if isinstance(value, Path)
    }
    if overlay_later:
        changes["overlay"] = None
    for key, default in (
        ("split_file", default_split_file(file)),
        ("confirmed_file", get_default_confirmed_file(file)),
    ):
        if settings.data is not None and getattr(settings, key) is None and default.exists():
            changes[key] = default
    return settings.model_copy(update=changes)
