"""Boxes drawn on a frame."""

from collections.abc import Iterable
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from fedcc.settings.site import Rectangle

FOUND, LABELLED = "#ffd400", "#35d6ff"

_load_font = cache(ImageFont.load_default)


@lru_cache(maxsize=1024)
def _render_text(text: str, colour: str, size_px: int) -> tuple[np.ndarray, np.ndarray]:
    """RGB pixels with a black outline, and their mask. Rendering a caption takes longer than encoding a frame."""
    text, font = " ".join(text.split()), _load_font(size_px)
    sprite = Image.new("RGBA", (round(font.getlength(text)) + 2, size_px * 4 // 3))
    ImageDraw.Draw(sprite).text((1, sprite.height), text, colour, font, "ld", stroke_width=1, stroke_fill="black")
    return np.asarray(sprite.convert("RGB")), np.asarray(sprite.getchannel("A")) // 128


def _draw_text(picture: np.ndarray, text: str, colour: str, size_px: int, left: float, bottom: float) -> None:
    """The text moves as far as it must to stay inside `picture`."""
    pixels, mask = (part[: picture.shape[0], : picture.shape[1]] for part in _render_text(text, colour, size_px))
    height, width = mask.shape
    x = max(0, min(round(left), picture.shape[1] - width))
    y = max(0, min(round(bottom), picture.shape[0]) - height)
    cv2.copyTo(pixels, mask, picture[y : y + height, x : x + width])


def draw_boxes(pixels: np.ndarray, boxes: Iterable[tuple[Rectangle, str, str]], note: str = "") -> np.ndarray:
    """An RGB copy of the grey `pixels`, with `note` in the bottom left corner.

    Each box is its corners in pixels, its caption and its colour.
    """
    picture, line_px = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), max(1, round(pixels.shape[1] / 480))
    for box, caption, colour in boxes:
        x0, y0, x1, y1 = map(int, box)
        for margin in range(1, line_px + 1):
            cv2.rectangle(picture, (x0 - margin, y0 - margin), (x1 + margin, y1 + margin), ImageColor.getrgb(colour))
        _draw_text(picture, caption, colour, 12 * line_px, x0, y0 - 2 * line_px)
    _draw_text(picture, note, "white", 12 * line_px, 4 * line_px, len(picture) - 2 * line_px)
    return picture
