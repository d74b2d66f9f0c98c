"""An annotation tool's export, whatever its layout."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fedcc.data.records import Frame, Split
from fedcc.settings.site import Rectangle

SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_FOLDER = re.compile(r"obj_(\w+)_data|([a-z]+)(?:20\d\d)?")

OVERHANG = 0.02
"""How far a box may reach past the frame's edge, as a fraction of the frame, and be clipped without a warning."""


class Box(NamedTuple):
    name: str
    xyxy: Rectangle


@dataclass(slots=True)
class Entry:
    """One picture file. The layout fills in the first fields, and the check the others."""

    path: str
    split: Split | None
    label: str | None
    """The file that labels it, if any does."""
    boxes: tuple[Box, ...] = ()
    stated_size: tuple[float, float] | None = None
    """The width and height that the label file believes in."""
    patient: str | None = None
    width: int = 0
    height: int = 0
    digest: bytes = b""
    """Equal for frames with the same pixels. Empty for a frame of one flat shade."""
    perceptual_hash: bytes = b""
    label_draft_id: str | None = None
    """The draft that the label file's check digits identify, if its rows are those of a draft."""
    draft_id: str | None = None
    """Set if the labels are a model's draft that nobody has changed."""
    used: bool = False
    unreadable: bool = False

    def to_frame(self, boxes_xyxy: tuple[Rectangle, ...], classes: tuple[int, ...]) -> Frame:
        """The checked entry, with its labels in a job's class indices."""
        assert self.patient is not None
        size = self.width, self.height
        return Frame(Path(self.path), self.patient, *size, boxes_xyxy, classes, 0, self.digest, self.perceptual_hash)


@dataclass
class Export:
    layout: str
    root: Path
    class_names: list[str]
    entries: list[Entry] = field(default_factory=list)
    orphans: list[Entry] = field(default_factory=list)
    """Labels whose picture is missing. `path` is the expected path, as far as the label gives it."""
    absent: dict[Split, str] = field(default_factory=dict)
    """Splits that the export names but does not hold, each with the reason."""


def clean_name(name: str) -> str:
    """A name without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def split_of_folders(folders: list[str]) -> Split | None:
    """The split that one of these folder names stands for: `valid`, `train2017`, `obj_Test_data`."""
    for folder in folders:
        match = _SPLIT_FOLDER.fullmatch(folder.lower())
        if match and (split := SPLIT_WORDS.get(match[1] or match[2])):
            return split
    return None


def clip_box(x0: float, y0: float, x1: float, y1: float) -> tuple[Rectangle, float]:
    """The part inside the frame, and how far the box reached past it. Rounded, so that repeats compare equal."""
    overhang = max(-x0, -y0, x1 - 1, y1 - 1)
    if overhang > 0:
        x0, y0, x1, y1 = max(x0, 0.0), max(y0, 0.0), min(x1, 1.0), min(y1, 1.0)
    box = (round(x0 * 1e7) / 1e7, round(y0 * 1e7) / 1e7, round(x1 * 1e7) / 1e7, round(y1 * 1e7) / 1e7)
    if not (box[0] < box[2] and box[1] < box[3]):
        raise ValueError("the box has no area inside the frame; draw it again, or delete it")
    return box, overhang


def overhang_warning(overhang: float) -> str:
    return f"the box reaches {overhang:.0%} of the frame past its edge, and is clipped; look at it on the check page"
