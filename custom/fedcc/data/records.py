"""A site's labelled frames, as training sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedcc.settings.site import Rectangle

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Frame:
    """One labelled picture. No boxes means background."""

    path: Path
    patient: str
    width: int
    height: int
    """Width and height in pixels, as `read_frame` returns the picture."""
    boxes_xyxy: tuple[Rectangle, ...]
    """As fractions of the frame."""
    classes: tuple[int, ...]
    """For each box, its index in the job's classes. A frame that is labelled with its plane has that, and no box."""
    index: int = 0
    """The frame's place in a cine or clip."""
    digest: bytes = b""
    """A hash of the decoded pixels, independent of the file's name and lossless format. Empty for a constant frame."""
    perceptual_hash: bytes = b""
    """Close for a copy that was resized or compressed with loss."""

    @property
    def is_plane(self) -> bool:
        return bool(self.classes) and not self.boxes_xyxy


@dataclass(frozen=True)
class SiteData:
    splits: Mapping[Split, Sequence[Frame]]
    """All three splits, possibly empty, each in an order that does not depend on the file system."""
    overlay: tuple[Rectangle, ...]
    phantom: bool
    unlabelled_classes: tuple[int, ...] = ()
    """Indices of the job's classes that this site does not label, ascending. No frame has one in `Frame.classes`."""
