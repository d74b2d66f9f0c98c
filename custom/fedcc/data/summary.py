"""All that a site tells about its data: numbers only. None stands for a figure that is withheld."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

INTENSITY_BINS = 64
"""Of equal width over 0 to 255: bin `i` holds the grey values `4i` to `4i + 3`."""

Count = Annotated[int, Field(ge=0, le=10**9)]
Share = Annotated[float, Field(ge=0, le=1)]
Measure = Annotated[float, Field(ge=0, le=10**9)]
Histogram = Annotated[tuple[Share, ...], Field(min_length=INTENSITY_BINS, max_length=INTENSITY_BINS)]


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Size(_Closed):
    patients: Count
    frames: Count


class Spread(_Closed):
    mean: Measure
    sd: Measure
    """Of the population."""


class SiteStatistics(_Closed):
    total: Size | None = None
    train: Size | None = None
    val: Size | None = None
    test: Size | None = None
    positive_share: Share | None = None
    """Of frames with a box."""
    intensity: Spread | None = None
    """Of each frame's mean grey value, 0 to 255, outside the overlay."""
    intensity_std: Spread | None = None
    """Of each frame's standard deviation of grey values, outside the overlay."""
    width_px: Spread | None = None
    height_px: Spread | None = None
    box_area: Spread | None = None
    """As a fraction of the frame's."""
    box_aspect: Spread | None = None
    """Width over height, in pixels."""
    box_centre_y: Spread | None = None
    """From 0 at the top of the frame to 1 at its bottom."""
    intensity_histogram: Histogram | None = None
    """The share of pixels outside the overlay in each bin, with every frame weighing the same."""
