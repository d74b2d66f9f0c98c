"""PNG, JPEG, BMP and TIFF, through Pillow."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import JPEGTABLES, STRIPBYTECOUNTS, STRIPOFFSETS, TILEBYTECOUNTS, TILEOFFSETS, TiffImageFile

from fedcc.data.limits import MAX_FRAME_PIXELS, FrameTooLarge, refuse_large_frame
from fedcc.data.readers.grey import infer_bit_depth, to_grey

_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
_MAX_BYTES_PER_PIXEL = 8


def frame_count(path: Path) -> int:
    with _open(path) as image:
        return _pages(image)


def read_png_text(path: Path, key: str) -> str:
    """The text chunk named `key`, if it precedes the pixel data."""
    with _open(path) as image:
        return str(image.info.get(key, ""))


def iter_frames(path: Path, start: int = 0) -> Iterator[np.ndarray]:
    """Each page, turned as its EXIF tag says: that is the picture on which a labelling tool draws."""
    with _open(path) as image:
        page_count = _pages(image)
        if page_count == 1 and start == 0 and _is_deep_colour(image):
            _verify_page(path, image, 0)
            yield _read_deep_colour(path)
            return
        bits = None
        if page_count > 1 and _is_deep_grey(image):
            with _open(path) as first_pass:
                bits = infer_bit_depth(np.asarray(_load_page(first_pass, page)) for page in range(page_count))
        for page in range(start, page_count):
            _verify_page(path, image, page)
            yield _convert_to_grey(_load_page(image, page), bits)


def _load_page(image: Image.Image, page: int) -> Image.Image:
    image.seek(page)
    refuse_large_frame(*image.size)
    ImageOps.exif_transpose(image, in_place=True)
    return image


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    # Given a path, Pillow maps a raw TIFF into memory, and scrambles it if its tag turns it by a quarter.
    with path.open("rb") as file:
        try:
            image = Image.open(file, formats=("JPEG", "PNG", "BMP", "TIFF"))
        except Image.DecompressionBombError, Image.DecompressionBombWarning:
            raise FrameTooLarge("the frame") from None
        except UnidentifiedImageError:
            raise ValueError("it holds no PNG, JPEG, BMP or TIFF picture") from None
        with image:
            refuse_large_frame(*image.size)
            yield image


def _verify_page(path: Path, image: Image.Image, page: int) -> None:
    """Raises if the page's compressed data is damaged."""
    if isinstance(image, TiffImageFile):
        image.seek(page)
        _verify_tiff_page(path, image)
    elif image.format == "PNG" and page == 0:
        with _open(path) as unloaded:
            unloaded.verify()  # Decoding does not check the CRC of the pixel data.
    elif image.format in ("JPEG", "MPO"):
        from fedcc.data.readers.integrity import verify_jpeg  # PyAV, which other formats do not need

        verify_jpeg(path.read_bytes())


def _verify_tiff_page(path: Path, image: TiffImageFile) -> None:
    """libtiff stops when it has enough pixels, so it reaches neither a Deflate checksum nor the end of a JPEG scan."""
    compression, tags = image.info["compression"], image.tag_v2
    if compression not in ("tiff_adobe_deflate", "tiff_deflate", "jpeg", "packbits"):
        return
    from fedcc.data.readers.integrity import verify_jpeg, verify_no_zero_run

    offsets = tags.get(TILEOFFSETS) or tags[STRIPOFFSETS]
    with path.open("rb") as file:
        for offset, size in zip(offsets, tags.get(TILEBYTECOUNTS) or tags.get(STRIPBYTECOUNTS, ()), strict=False):
            file.seek(offset)
            strip = file.read(size)
            if compression == "jpeg":
                verify_jpeg(tags.get(JPEGTABLES, b"")[:-2] + strip)
            elif compression == "packbits":
                verify_no_zero_run(strip)
            elif strip:
                inflater = zlib.decompressobj()
                inflater.decompress(strip, _MAX_BYTES_PER_PIXEL * MAX_FRAME_PIXELS)
                if not inflater.eof:
                    raise ValueError("its Deflate data is damaged")


def _pages(image: Image.Image) -> int:
    # The further pictures in a camera's JPEG (MPO) are previews.
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _is_deep_colour(image: Image.Image) -> bool:
    """Whether Pillow would keep only the high byte of each sample, which blanks 12-bit content."""
    tiles = getattr(image, "tile", ()) if image.format in ("PNG", "TIFF") and not _is_deep_grey(image) else ()
    return any(";16" in str(tile.args) for tile in tiles)


def _read_deep_colour(path: Path) -> np.ndarray:
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise ValueError("its 16-bit colour data is damaged")
    return to_grey(pixels[..., ::-1])


def _convert_to_grey(image: Image.Image, bits: int | None) -> np.ndarray:
    if not _is_deep_grey(image):
        return np.array(image if image.mode == "L" else image.convert("L"))
    # Pillow's own conversion clips deep pixels to white, and it inverts only 8-bit white-is-zero TIFFs.
    grey = to_grey(np.asarray(image), bits)
    return 255 - grey if getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO else grey
