"""MP4 and AVI clips, through PyAV."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from fedcc.data.limits import MAX_FRAME_PIXELS, refuse_large_frame
from fedcc.data.readers.grey import to_grey
from fedcc.data.readers.integrity import STRICT_DECODER_OPTIONS, verify_jpeg, verify_no_zero_run

# FFmpeg goes by content, and would follow a playlist that is named like a clip onto the network.
_OPTIONS = {"format_whitelist": "mov,avi", "protocol_whitelist": "file"}
_MISSING_SECONDS = 0.5
_CODECS_WITHOUT_ZERO_RUNS = ("h264", "hevc", "mpeg4", "msmpeg4v2", "msmpeg4v3", "vp8", "vp9", "av1")


def frame_count(path: Path) -> int:
    """As the header states it, which is 0 if it does not."""
    with _open(path) as (_, stream):
        return stream.frames


def frame_rate(path: Path) -> float:
    with _open(path) as (_, stream):
        return float(stream.average_rate or 0)


def iter_frames(path: Path, start: int = 0) -> Iterator[np.ndarray]:
    """One frame in memory at a time, turned as a player shows it. Reaching `start` decodes all before it."""
    with _open(path) as (container, stream):
        if container.format.name != "avi":
            _verify_fragments(path)
        count, seconds, reformatter = 0, 0.0, VideoReformatter()
        for frame in _decode_strictly(path, container, stream):
            refuse_large_frame(frame.width, frame.height)
            if count >= start:
                grey = to_grey(reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray())
                yield np.ascontiguousarray(np.rot90(grey, round(frame.rotation / 90)))
            count, seconds = count + 1, max(seconds, frame.time or 0)
        if not count:
            raise ValueError("it holds no frame that can be decoded")
        # Edit lists and dropped frames also give fewer frames than the header states, but not an early end.
        if count < stream.frames and seconds + _MISSING_SECONDS < _stated_seconds(container, stream):
            raise ValueError(f"it ends after {count} of its {stream.frames} frames")


def _decode_strictly(
    path: Path, container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    """Raises ValueError where FFmpeg by default conceals damage or skips a packet."""
    decoder, decoded_count = stream.codec_context, 0
    # With these options, intact H.264 that was trimmed at an open GOP fails. Its decoder flags corrupt frames instead.
    if decoder.name != "h264":
        decoder.options = decoder.options | STRICT_DECODER_OPTIONS
    decoder.thread_count = 1  # The H.264 decoder does not flag concealed errors with slice threads.
    indexed_count, packet_count = sum(entry.size > 0 for entry in stream.index_entries), 0
    last_timestamp, end_offset = 0, 0
    try:
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise ValueError("a packet is incomplete")
            if packet.size:
                packet_count, last_timestamp = packet_count + 1, packet.dts or 0
                end_offset = (packet.pos or 0) + packet.size
                _verify_packet(bytes(packet), decoder.codec.canonical_name)
            for frame in packet.decode():
                if frame.is_corrupt:
                    raise ValueError("the decoder reports a corrupt frame")
                yield frame
                decoded_count += 1
    except (ValueError, av.FFmpegError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"it is cut off or damaged after {decoded_count} frames ({reason})") from None
    if packet_count < indexed_count:
        raise ValueError(f"it is damaged: only {packet_count} of the {indexed_count} frames in its index were found")
    # FFmpeg rebuilds an AVI index that disagrees with the data. A timestamp counts chunks, empty ones included.
    chunk_count = last_timestamp + 1
    if container.format.name == "avi" and chunk_count < stream.frames and not _has_avi_chunk_at(path, end_offset):
        raise ValueError(f"it is cut off or damaged: only {chunk_count} of its {stream.frames} frames were found")


def _has_avi_chunk_at(path: Path, offset: int) -> bool:
    """After the last packet, such a chunk means that the header counts frames which the recorder dropped."""
    with path.open("rb") as file:
        file.seek(offset)
        return re.match(rb"\0?\d\d(d[bc]\0{4}|wb)", file.read(9)) is not None


def _verify_fragments(path: Path) -> None:
    """FFmpeg takes a zeroed box header in a fragmented MP4 for the end of the file, and no header counts its frames."""
    offset, is_fragmented, file_size = 0, False, path.stat().st_size
    with path.open("rb") as file:
        while offset + 16 <= file_size:
            file.seek(offset)
            size, box_type, large_size = struct.unpack(">I4sQ", file.read(16))
            if is_fragmented and not box_type.strip(b"\0"):
                raise ValueError(f"it is damaged at byte {offset:,}, where a fragment should start")
            is_fragmented |= box_type == b"moof"
            if (size := large_size if size == 1 else size) < 8:
                return
            offset += size


def _verify_packet(content: bytes, codec_name: str) -> None:
    if codec_name == "mjpeg":
        verify_jpeg(content)
    elif codec_name in _CODECS_WITHOUT_ZERO_RUNS:
        verify_no_zero_run(content, terminator=b"\x01")  # the last byte of a start code


def _stated_seconds(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    ticks = stream.frames if container.format.name == "avi" else stream.duration
    return float((ticks or 0) * (stream.time_base or 0))


@contextmanager
def _open(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    with path.open("rb") as file:
        try:
            # `max_pixels` stops FFmpeg from decoding a huge frame while it probes the file.
            container = av.open(
                file, "r", container_options=_OPTIONS, options={"max_pixels": str(2 * MAX_FRAME_PIXELS)}
            )
        except av.FFmpegError, OSError:
            raise ValueError("it is no complete MP4 or AVI clip") from None
        with container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise ValueError("it holds no video that can be decoded")
            stream = container.streams.video[0]
            refuse_large_frame(stream.codec_context.width, stream.codec_context.height)
            yield container, stream
