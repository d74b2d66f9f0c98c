"""The three marks of a model-labelled draft. Each identifies the draft alone, since tools drop different ones.

- A text chunk in the PNG file, with the draft's boxes. It survives renaming, and rounded or converted labels.
- A tag in the file name, with a checksum of the boxes. It survives re-encoding, and rounded or converted labels.
- Check digits in the label file's coordinates. They survive renaming and re-encoding.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from fedcc.settings.site import Rectangle

DRAFT_CHUNK_KEY = "fedcc-model-labelled"

_NAME_TAG = re.compile(r"draft-([0-9a-f]{12})-(\d+)-(\d+)")
_SIGNED_ROW = re.compile(r"\d+( [01]\.\d{9}){4}")
_CHECKSUM_SCALE = 10_000
_CHECKSUM_WEIGHTS = (0.3, 0.7, 0.55, 1.0)
"""Of x0, y0, x1 and y1. They differ, so that resizing a box about its centre changes the checksum."""
_ROUNDING_PX, _ROUNDING_SHARE = 1.0, 0.001
"""How far a tool may move a box's edge: the sum of truncation to whole pixels, and rounding to three decimals."""


class DraftMark(BaseModel):
    """The content of the PNG text chunk."""

    format: Literal[1] = 1
    id: str
    classes: list[str]
    """All of the model's classes."""
    boxes: list[tuple[str, Rectangle]]

    def format_name_tag(self) -> str:
        checksum = _compute_checksum([xyxy for _, xyxy in self.boxes])
        return f"draft-{self.id}-{len(self.boxes)}-{round(checksum * _CHECKSUM_SCALE)}"

    def matches(self, boxes: Sequence[tuple[str, Rectangle]], size: tuple[int, int], classes: Sequence[str]) -> bool:
        """Whether `boxes` are the draft's, up to rounding. Names count only if `classes` has all of the model's."""
        tolerances, compare_names = _get_tolerances(size), set(self.classes) <= set(classes)

        def is_same(one: tuple[str, Rectangle], other: tuple[str, Rectangle]) -> bool:
            is_close = all(abs(a - b) <= limit for a, b, limit in zip(one[1], other[1], tolerances, strict=True))
            return is_close and (one[0] == other[0] or not compare_names)

        none_added = all(any(is_same(box, drafted) for drafted in self.boxes) for box in boxes)
        return none_added and all(any(is_same(box, drafted) for box in boxes) for drafted in self.boxes)


def identify_name_tag(name: str, boxes: Sequence[Rectangle], size: tuple[int, int]) -> str | None:
    """The id in the file name's last tag, if `boxes` have the tag's count and, up to rounding, its checksum."""
    for draft_id, count, checksum in _NAME_TAG.findall(name)[-1:]:
        tolerance = _compute_checksum([_get_tolerances(size)] * len(boxes)) + 1 / _CHECKSUM_SCALE
        if int(count) == len(boxes) and abs(_compute_checksum(boxes) - int(checksum) / _CHECKSUM_SCALE) <= tolerance:
            return str(draft_id)
    return None


def sign_rows(rows: Sequence[str]) -> list[str]:
    """Append three check digits to each coordinate of YOLO `rows`, which must have six decimals."""
    digits = f"{int(compute_draft_id(rows), 16) % 10**12:012}"
    return [
        " ".join([name, *(value + digits[3 * index : 3 * index + 3] for index, value in enumerate(values))])
        for name, *values in map(str.split, rows)
    ]


def identify_signed_rows(rows: Sequence[str]) -> str | None:
    """The draft's id, if `rows` are the unchanged result of `sign_rows`."""
    signed = [" ".join(row.split()) for row in rows if row.strip()]
    if not signed or not all(map(_SIGNED_ROW.fullmatch, signed)):
        return None
    unsigned = [re.sub(r"(\.\d{6})\d{3}", r"\1", row) for row in signed]
    return compute_draft_id(unsigned) if sign_rows(unsigned) == signed else None


def compute_draft_id(rows: Sequence[str]) -> str:
    """12 hex digits that depend on neither the order of YOLO `rows` nor their class indices."""
    return hashlib.sha256("\n".join(sorted(row.partition(" ")[2] for row in rows)).encode()).hexdigest()[:12]


def _compute_checksum(boxes: Sequence[Sequence[float]]) -> float:
    return sum(weight * value for box in boxes for weight, value in zip(_CHECKSUM_WEIGHTS, box, strict=True))


def _get_tolerances(size: tuple[int, int]) -> list[float]:
    return [_ROUNDING_PX / side + _ROUNDING_SHARE for side in size] * 2
