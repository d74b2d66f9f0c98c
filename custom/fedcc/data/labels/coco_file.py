"""The parts of a COCO JSON file that say where the boxes are."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedcc.data.limits import MAX_TABLE_BYTES
from fedcc.data.problems import Problems
from fedcc.data.text import read_bytes


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class CocoImage(_Record):
    id: int | str = Field(union_mode="left_to_right")
    file_name: str
    width: float = Field(gt=0)
    height: float = Field(gt=0)


class CocoCategory(_Record):
    id: int | str = Field(union_mode="left_to_right")
    name: str = Field(min_length=1)


class CocoAnnotation(_Record):
    image_id: int | str = Field(union_mode="left_to_right")
    category_id: int | str = Field(union_mode="left_to_right")
    bbox: list[float] | None = None
    segmentation: Any = None

    def corners_px(self) -> tuple[float, float, float, float]:
        """x0, y0, x1, y1 of `bbox`, or else around the polygons."""
        if self.bbox:
            if len(self.bbox) != 4:
                raise ValueError(f"`bbox` has {len(self.bbox)} values; it should be [x, y, width, height] in pixels")
            x, y, width, height = self.bbox
            return x, y, x + width, y + height
        try:
            values = CocoPolygons(polygons=self.segmentation).polygons
            xs, ys = ([value for polygon in values for value in polygon[axis::2]] for axis in (0, 1))
            return min(xs), min(ys), max(xs), max(ys)
        except ValueError:
            raise ValueError("has neither a `bbox` nor a polygon; export the labels with boxes") from None


class CocoPolygons(_Record):
    polygons: list[list[float]]


class CocoFile(_Record):
    images: list[CocoImage]
    annotations: list[CocoAnnotation]
    categories: list[CocoCategory]


def read_coco_file(file: Path, problems: Problems, *, must_be_coco: bool) -> CocoFile | None:
    """None if it cannot be used. Other JSON is passed over in silence unless it `must_be_coco`."""
    content = read_bytes(file, MAX_TABLE_BYTES, problems)
    if content is None:
        return None
    try:
        values = json.loads(content)
    except json.JSONDecodeError as error:
        problems.error("label", file, f"is not valid JSON ({error.msg}); export it again", error.lineno)
        return None
    except ValueError, RecursionError:
        problems.error("label", file, "is not JSON in UTF-8; export it again, or save it with the encoding UTF-8")
        return None
    if not (isinstance(values, dict) and values.keys() & {"images", "annotations"}):
        if must_be_coco:
            problems.error("layout", file, "is not COCO JSON, which has `images` and `annotations`; export as COCO")
        return None
    try:
        return CocoFile.model_validate(values)
    except ValidationError as error:
        for mistake in error.errors(include_input=False, include_url=False):
            place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in mistake["loc"])
            problems.error("label", file, f"{place.lstrip('.')}: {mistake['msg']}, as the COCO format has it")
        return None
