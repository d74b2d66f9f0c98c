"""Writes a patient's frame as a PNG file that only its owner can read, whatever the umask and the directory."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from fedcc.atomic import write_atomically

OWNER_ONLY_FILE, OWNER_ONLY_DIRECTORY = 0o600, 0o700


def write_frame(path: Path, pixels: np.ndarray, text_chunks: Mapping[str, str] | None = None) -> None:
    chunks, content = PngInfo(), io.BytesIO()
    for key, text in (text_chunks or {}).items():
        chunks.add_text(key, text)
    Image.fromarray(pixels).save(content, "PNG", compress_level=1, pnginfo=chunks)
    write_atomically(path, content.getvalue(), OWNER_ONLY_FILE)
