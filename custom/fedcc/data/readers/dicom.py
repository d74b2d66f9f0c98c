"""DICOM stills and cines, through pydicom."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.encaps import generate_frames
from pydicom.errors import InvalidDicomError
from pydicom.pixels import apply_color_lut, get_decoder, iter_pixels
from pydicom.uid import JPEG2000, UID, JPEG2000Lossless, JPEGBaseline8Bit, JPEGExtended12Bit, RLELossless

from fedcc.data.calibration import Calibration
from fedcc.data.limits import refuse_large_frame
from fedcc.data.readers.grey import infer_bit_depth, to_grey
from fedcc.data.readers.integrity import verify_jpeg, verify_no_zero_run
from fedcc.settings.site import Rectangle

_COLOUR_SPACES = {
    "MONOCHROME1",
    "MONOCHROME2",
    "PALETTE COLOR",
    "RGB",
    "YBR_FULL",
    "YBR_FULL_422",
    "YBR_ICT",
    "YBR_RCT",
}
_ELEMENT_HEADER_BYTES = 12
_REGION_2D = 1
_CENTIMETRES = 3


def frame_count(path: Path) -> int:
    return _frames(_header(path))


def iter_frames(path: Path, start: int = 0) -> Iterator[np.ndarray]:
    """One frame in memory at a time. pydicom has already turned YBR into RGB; a palette needs its table."""
    header = _header(path)
    _refuse_undecodable(header)
    colours, bits = header.PhotometricInterpretation, int(header.BitsStored)
    palette, syntax = None, header.file_meta.TransferSyntaxUID
    if colours == "PALETTE COLOR":
        palette = to_grey(apply_color_lut(np.arange(2**bits, dtype=np.uint16)[None], header))[0]
    count, decoded = _frames(header), start
    if start >= count:
        return
    if palette is None and bits >= 16:
        bits = infer_bit_depth(iter_pixels(path))
    streams = islice(_iter_compressed_frames(path, count), start, None) if syntax.is_encapsulated else iter(())
    for pixels in iter_pixels(path, indices=range(start, count) if start else None):
        if stream := next(streams, None):
            _verify_stream(stream, syntax)
        grey = to_grey(pixels, bits) if palette is None else palette[pixels]
        yield 255 - grey if colours == "MONOCHROME1" else grey
        decoded += 1
    if decoded < count:
        raise ValueError(f"it ends after {decoded} of its {count} frames")


def _iter_compressed_frames(path: Path, count: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        dcmread(file, stop_before_pixels=True)  # leaves `file` at the start of the PixelData element
        file.seek(_ELEMENT_HEADER_BYTES, os.SEEK_CUR)
        yield from generate_frames(file, number_of_frames=count)


def _verify_stream(stream: bytes, syntax: UID) -> None:
    if syntax in (JPEGBaseline8Bit, JPEGExtended12Bit):
        verify_jpeg(stream)
    elif syntax in (JPEG2000, JPEG2000Lossless):
        verify_no_zero_run(stream, terminator=b"\xff")  # empty packets may precede a marker
    elif syntax == RLELossless:
        verify_no_zero_run(stream)


def patient_id(path: Path) -> str:
    return str(_header(path).get("PatientID") or "").strip()


def frame_rate(path: Path) -> float:
    header = _header(path)
    frame_ms = float(header.get("FrameTime") or 0)
    return 1000 / frame_ms if frame_ms else float(header.get("CineRate") or 0)


def _regions(header: Dataset) -> list[tuple[Rectangle, Dataset]]:
    """The 2D ultrasound regions, each with its corners in pixels."""
    corners = ("RegionLocationMinX0", "RegionLocationMinY0", "RegionLocationMaxX1", "RegionLocationMaxY1")
    regions = []
    for region in header.get("SequenceOfUltrasoundRegions") or ():
        left, top, right, bottom = values = [region.get(corner) for corner in corners]
        if region.get("RegionSpatialFormat") == _REGION_2D and None not in values:
            regions.append(((left, top, right + 1, bottom + 1), region))
    if not regions:
        return []
    # Regions that overshoot both ways were measured before the picture was shrunk, and say nothing about it.
    right, bottom = (max(box[side] for box, _ in regions) - 1 for side in (2, 3))
    return [] if right > header.Columns and bottom > header.Rows else regions


def scan_region(path: Path) -> Rectangle | None:
    """The rectangle around the header's 2D ultrasound regions, as fractions of the frame."""
    header = _header(path)
    if not (boxes := [box for box, _ in _regions(header)]):
        return None
    left, top, right, bottom = zip(*boxes, strict=True)
    width, height = header.Columns, header.Rows
    x0, y0, x1, y1 = min(left) / width, min(top) / height, max(right) / width, max(bottom) / height
    return (x0, y0, min(x1, 1), min(y1, 1)) if x0 < min(x1, 1) and y0 < min(y1, 1) else None


def calibrations(path: Path) -> list[Calibration]:
    """From the ultrasound regions. Only a file that has none is taken at its PixelSpacing: rows first, in mm."""
    header, scales = _header(path), []
    for box, region in _regions(header):
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES:
            scales.append(Calibration(box, *(10 * abs(region.get(f"PhysicalDelta{axis}") or 0) for axis in "XY")))
    if not header.get("SequenceOfUltrasoundRegions") and "PixelSpacing" in header and header["PixelSpacing"].VM == 2:
        y_mm, x_mm = (float(value or 0) for value in header.PixelSpacing)
        scales.append(Calibration((0, 0, header.Columns, header.Rows), x_mm, y_mm))
    return [scale for scale in scales if 0 < scale.x_mm < np.inf and 0 < scale.y_mm < np.inf]


def _header(path: Path) -> Dataset:
    try:
        header = dcmread(path, stop_before_pixels=True)
    except InvalidDicomError:
        raise ValueError("it lacks the header of a DICOM file") from None
    if not header.get("Rows") or not header.get("Columns"):
        raise ValueError("this DICOM file holds no picture")
    refuse_large_frame(header.Columns, header.Rows)
    return header


def _frames(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _refuse_undecodable(header: Dataset) -> None:
    syntax = header.file_meta.TransferSyntaxUID
    cure = "export it uncompressed, or as baseline JPEG or RLE"
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        decoder = None
    if decoder is None or syntax.is_deflated:
        raise ValueError(f"its compression, {syntax.name}, is not supported; {cure}")
    if not decoder.is_available:
        raise ValueError(f"its compression, {syntax.name}, needs `pip install python-gdcm`; or {cure}")
    if header.PhotometricInterpretation not in _COLOUR_SPACES:
        raise ValueError(f"its colour space, {header.PhotometricInterpretation}, is not supported; export it as RGB")
