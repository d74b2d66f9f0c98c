"""Tells the kinds of picture files apart, without loading a decoder."""

import os
import re
from pathlib import Path
from typing import Literal

Format = Literal["still", "dicom", "clip"]

FORMATS: dict[str, Format] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"), "still"),
    **dict.fromkeys((".dcm", ".dicom"), "dicom"),
    **dict.fromkeys((".mp4", ".m4v", ".mov", ".avi"), "clip"),
}
SUPPORTED = "PNG, JPEG, BMP, TIFF, DICOM, MP4 or AVI"

_UNSUPPORTED_SUFFIXES = frozenset(
    f".{suffix}"
    for group in (
        "apng avif dib dng exr gif hdr heic heif j2c j2k jfif jls jp2 jpe jpf jpx jxl mpo pbm pcx pgm pnm ppm",
        "psd tga webp",
        "264 265 3g2 3gp asf divx dv f4v flv h264 h265 hevc m1v m2t m2ts m2v mj2 mjpeg mjpg mkv mpe mpeg mpg mts mxf",
        "ogv qt rm rmvb ts vob webm wmv xvid y4m",
        "4dv dic ima mha mhd mvl nii nrrd vol",
    )
    for suffix in group.split()
)
_MEDIA_SIGNATURE = re.compile(
    rb"""
    \x89PNG | \xff\xd8\xff | II[*+]\0 | MM\0[*+] | GIF8[79]a | BM.{4}\0{4} | RIFF.{4}(WEBP|AVI)
    | \xff\x4f\xff\x51 | .{4}jP\x20\x20                  # JPEG 2000
    | .{4}(ftyp|moov|mdat)                               # MP4, QuickTime, HEIF
    | \x1a\x45\xdf\xa3 | \x30\x26\xb2\x75 | FLV\x01      # Matroska, ASF, Flash video
    | \0\0\x01[\xb3\xba] | G[\0\x40].{186}G.{187}G       # MPEG video, program stream, transport stream
    | [\x02\x08]\0[\0-\x18]\0([A-Z]{2}|.\0\0\0)          # DICOM without the preamble
    """,
    re.VERBOSE | re.DOTALL,
)


def suffix_of(path: str) -> str:
    """The ending in lower case, with its dot. `Path.suffix` is too slow for every file of a large site."""
    dot = path.rfind(".")
    return path[dot:].lower() if dot > path.rfind(os.sep) else ""


def without_suffix(path: str) -> str:
    """Drop a picture's ending. A DICOM file named `1.2.840.7` has none."""
    suffix = suffix_of(path)
    return path[: -len(suffix)] if suffix in FORMATS else path


def format_of(path: str | Path) -> Format | None:
    """By the file's ending, or else by the mark that a DICOM file carries after its 128-byte preamble."""
    if known := FORMATS.get(suffix_of(str(path))):
        return known
    if not os.path.isfile(path) or os.path.basename(path).upper() == "DICOMDIR":
        return None
    with open(path, "rb") as stream:
        return "dicom" if stream.read(132)[128:] == b"DICM" else None


def is_unsupported_media(path: str) -> bool:
    """Whether a file for which `format_of` returns None is an image or a video, by its suffix or its signature."""
    if suffix_of(path.removesuffix(".gz")) in _UNSUPPORTED_SUFFIXES:
        return True
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        return _MEDIA_SIGNATURE.match(stream.read(512)) is not None
