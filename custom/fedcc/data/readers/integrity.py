"""Detects damage in compressed streams that lenient decoders conceal. Each check raises ValueError."""

import re
from collections.abc import Iterator, Sequence

import av

from fedcc.data.limits import MAX_FRAME_PIXELS

STRICT_DECODER_OPTIONS = {"err_detect": "crccheck+bitstream+buffer+explode"}
"""FFmpeg then returns an error for an invalid bitstream, and does not conceal it."""

MIN_ZERO_RUN_BYTES = 256
"""Half of a disk sector, since a zeroed sector can straddle two packets."""
_ZERO_RUN = bytes(MIN_ZERO_RUN_BYTES)
_NONZERO_BYTE = re.compile(rb"[^\0]")

_JPEG_MARKER = re.compile(rb"\xff([^\0\xff\xd0-\xd8\x01])")
_END_OF_IMAGE, _START_OF_SCAN, _COMMENT = 0xD9, 0xDA, 0xFE
_PROGRESSIVE_FRAME, _HUFFMAN_TABLES, _LUMA_AC_TABLE = 0xC2, 0xC4, 0x10
_APPLICATION_MARKERS = range(0xE0, 0xF0)
_ARITHMETIC_FRAME_MARKERS = (0xC9, 0xCA, 0xCB)


def find_zero_run(content: bytes, start: int = 0) -> tuple[int, int] | None:
    """The start and end offsets of the first run of `MIN_ZERO_RUN_BYTES` or more zeros from `start` on."""
    if (offset := content.find(_ZERO_RUN, start)) < 0:
        return None
    following = _NONZERO_BYTE.search(content, offset)
    return offset, following.start() if following else len(content)


def verify_no_zero_run(content: bytes, terminator: bytes = b"") -> None:
    """For codecs whose output has long runs of zeros only as padding: at the end, or before `terminator`."""
    if (run := find_zero_run(content)) and (content[run[1] : run[1] + 1] not in (b"", terminator) or not any(content)):
        raise ValueError(f"{run[1] - run[0]:,} bytes of its compressed data are zeroed")


def verify_jpeg(content: bytes) -> None:
    """Decode the JPEG stream strictly. Pillow and pydicom discard libjpeg's warnings about corrupt data."""
    segments = list(_iter_jpeg_segments(content))
    if any(segment[1] in _ARITHMETIC_FRAME_MARKERS for segment in segments):  # FFmpeg has no decoder for these
        return
    stream = b"".join([b"\xff\xd8", *segments])
    try:
        is_intact = _decode_jpeg(stream) and not _has_invalid_zeros(stream, _allows_zero_runs(segments))
    except av.error.PatchWelcomeError:  # a sampling factor that FFmpeg does not implement
        return
    if not is_intact:
        raise ValueError("its JPEG data is damaged")


def _allows_zero_runs(segments: Sequence[bytes]) -> bool:
    """Whether zero bits encode a flat area. That takes optimised Huffman tables, with end-of-block as code 0."""
    if any(segment[1] == _PROGRESSIVE_FRAME for segment in segments):
        return True
    for segment in (segment for segment in segments if segment[1] == _HUFFMAN_TABLES):
        offset = 4
        while offset + 17 < len(segment):  # a table has its id, 16 code counts, and its symbols in code order
            if segment[offset] == _LUMA_AC_TABLE:
                return segment[offset + 17] == 0
            offset += 17 + sum(segment[offset + 1 : offset + 17])
    return False


def _has_invalid_zeros(stream: bytes, allows_zero_runs: bool) -> bool:
    """Whether a run of zeros is neither padding nor image data.

    FFmpeg reports a scan that is too short, but not one that is too long. A run is therefore image data only if
    the scan fails to decode without a part of it.
    """
    end = 0
    while run := find_zero_run(stream, end):
        start, end = run
        if end == len(stream):  # the end-of-image marker is overwritten
            return True
        if stream[end:] == b"\xff\xd9" and _decode_jpeg(stream[:start] + b"\0\xff\xd9"):
            continue
        if not allows_zero_runs or _decode_jpeg(stream[:start] + stream[start + MIN_ZERO_RUN_BYTES // 2 :]):
            return True
    return False


def _decode_jpeg(stream: bytes) -> bool:
    """Whether `stream` decodes without an error."""
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {**STRICT_DECODER_OPTIONS, "max_pixels": str(2 * MAX_FRAME_PIXELS)}
    decoder.thread_count = 1
    try:
        return bool(decoder.decode(av.Packet(stream)))
    except av.error.InvalidDataError:
        return False


def _iter_jpeg_segments(content: bytes) -> Iterator[bytes]:
    """The first image's segments, each from its marker on, except those with metadata. A scan includes its data."""
    offset = 0
    while marker := _JPEG_MARKER.search(content, offset):
        code = marker[1][0]
        if code == _END_OF_IMAGE:
            yield marker[0]
            return
        offset = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
        if code == _START_OF_SCAN:
            following = _JPEG_MARKER.search(content, offset)
            offset = following.start() if following else len(content)
        if code != _COMMENT and code not in _APPLICATION_MARKERS:
            yield content[marker.start() : max(offset, marker.end())]
