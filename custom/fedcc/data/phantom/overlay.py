"""Burns a scanner's text, grey bar and depth ticks into a frame."""

import cv2
import numpy as np

from fedcc.data.phantom.scanners import Scanner
from fedcc.settings.site import Rectangle

_MARGIN_PX = 8
"""One JPEG block, so that not even the compression's ringing leaves a rectangle."""
_INK = (225,)


def burn_overlay(frame: np.ndarray, scanner: Scanner, patient: int, frame_number: int, gain: float) -> None:
    """Draw in place. Each part is drawn on a view of its own rectangle, and so cannot spill out of it."""
    header, readout, grey_bar, ruler = (_inside(frame, rectangle) for rectangle in scanner.overlay)
    text_px = round(frame.shape[0] * 0.018)

    header[:] = scanner.header_grey
    _write(header, [f"PHANTOM {patient:03d}", "SYNTHETIC - NOT A PATIENT", f"FRAME {frame_number:03d}"], text_px)
    _write(readout, ["2D  25 Hz", f"Gain {round(50 * gain)}", "MI 0.0", "TI 0.0"], text_px)
    grey_bar[:] = np.linspace(255, 0, len(grey_bar))[:, None]
    for tick, y in enumerate(np.linspace(2, len(ruler) - 3, 21).astype(int)):
        ruler[y : y + 2, : ruler.shape[1] // (3 if tick % 5 else 1)] = _INK


def _inside(frame: np.ndarray, rectangle: Rectangle) -> np.ndarray:
    height, width = frame.shape
    x0, y0, x1, y1 = np.rint(np.multiply(rectangle, (width, height, width, height))).astype(int)
    return frame[y0 + _MARGIN_PX : y1 - _MARGIN_PX, x0 + _MARGIN_PX : x1 - _MARGIN_PX]


def _write(area: np.ndarray, texts: list[str], text_px: int) -> None:
    """Lay `texts` out side by side in a bar, or one under another in a panel."""
    height, width = area.shape
    is_bar = height < 2 * text_px * len(texts)
    scale = cv2.getFontScaleFromHeight(cv2.FONT_HERSHEY_SIMPLEX, text_px)
    for index, text in enumerate(texts):
        origin = (
            (index * width // len(texts) + 4, (height + text_px) // 2) if is_bar else (4, 2 * text_px * (index + 1))
        )
        cv2.putText(area, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, _INK, 1, cv2.LINE_AA)
