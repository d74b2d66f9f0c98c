"""Three scanners' looks, tuned to Table 1 of the FedCC paper. Lengths are in frame heights."""

from dataclasses import dataclass
from typing import NamedTuple

from fedcc.settings.site import Rectangle


class Fan(NamedTuple):
    """A convex probe's field of view. Its apex lies on the frame's centre line, above the top edge."""

    apex_y: float
    near: float
    far: float
    half_angle_rad: float


class Overlay(NamedTuple):
    """Where the scanner burns its own graphics into the frame."""

    header: Rectangle
    readout: Rectangle
    grey_bar: Rectangle
    ruler: Rectangle


@dataclass(frozen=True)
class Scanner:
    sizes_px: tuple[tuple[int, int], ...]
    """Width and height; patients take them in turn."""
    fan: Fan
    overlay: Overlay
    header_grey: int
    positive_share: float
    gain: tuple[float, float]
    """Mean and standard deviation between patients, as are the next two."""
    cc_length: tuple[float, float]
    cc_centre_y: tuple[float, float]
    gamma: float
    speckle_contrast: float
    speckle_size: tuple[float, float]
    """Gaussian widths across the beams and along them, in samples."""


SCANNERS = {
    "voluson_e10": Scanner(
        sizes_px=((1278, 852),),
        fan=Fan(apex_y=-0.34, near=0.46, far=1.34, half_angle_rad=0.60),
        overlay=Overlay(
            header=(0, 0, 1, 0.06),
            readout=(0.86, 0.06, 1, 0.28),
            grey_bar=(0, 0.08, 0.035, 0.36),
            ruler=(0.97, 0.28, 1, 1),
        ),
        header_grey=48,
        positive_share=0.47,
        gain=(1.3, 0.36),
        cc_length=(0.295, 0.05),
        cc_centre_y=(0.49, 0.045),
        gamma=1.2,
        speckle_contrast=0.5,
        speckle_size=(1.7, 1.2),
    ),
    "hera_w10": Scanner(
        sizes_px=((768, 512), (1456, 816), (832, 576), (1504, 800), (768, 512)),
        fan=Fan(apex_y=-0.26, near=0.39, far=1.27, half_angle_rad=0.62),
        overlay=Overlay(
            header=(0, 0, 1, 0.075),
            readout=(0, 0.075, 0.14, 0.32),
            grey_bar=(0.955, 0.10, 1, 0.40),
            ruler=(0, 0.32, 0.035, 1),
        ),
        header_grey=24,
        positive_share=0.39,
        gain=(1.6, 0.22),
        cc_length=(0.285, 0.03),
        cc_centre_y=(0.55, 0.05),
        gamma=1.45,
        speckle_contrast=0.55,
        speckle_size=(1.5, 1.0),
    ),
    "hera_z20": Scanner(
        sizes_px=((1232, 924),),
        fan=Fan(apex_y=-0.48, near=0.58, far=1.43, half_angle_rad=0.49),
        overlay=Overlay(
            header=(0, 0, 1, 0.055),
            readout=(0, 0.95, 1, 1),
            grey_bar=(0, 0.08, 0.04, 0.34),
            ruler=(0.965, 0.055, 1, 0.95),
        ),
        header_grey=0,
        positive_share=0.37,
        gain=(1.6, 0.33),
        cc_length=(0.27, 0.04),
        cc_centre_y=(0.47, 0.085),
        gamma=1.5,
        speckle_contrast=0.36,
        speckle_size=(1.3, 1.2),
    ),
}
