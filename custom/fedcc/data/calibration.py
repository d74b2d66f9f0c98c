"""How large a DICOM frame's pixels are. Other files do not say."""

from typing import NamedTuple

from fedcc.settings.site import Rectangle


class Calibration(NamedTuple):
    """One region of the frame, with its own scale."""

    region_xyxy_px: Rectangle
    x_mm: float
    y_mm: float


def box_size_mm(box_xyxy_px: Rectangle, calibrations: list[Calibration]) -> tuple[float, float] | None:
    """The box's width and height, if a region holds its centre and all regions that it overlaps have one scale."""
    x0, y0, x1, y1 = box_xyxy_px
    scales, is_centre_covered = set(), False
    for (left, top, right, bottom), x_mm, y_mm in calibrations:
        if x0 < right and left < x1 and y0 < bottom and top < y1:
            scales.add((x_mm, y_mm))
            is_centre_covered |= left <= (x0 + x1) / 2 <= right and top <= (y0 + y1) / 2 <= bottom
    if len(scales) != 1 or not is_centre_covered:
        return None
    ((x_mm, y_mm),) = scales
    return (x1 - x0) * x_mm, (y1 - y0) * y_mm
