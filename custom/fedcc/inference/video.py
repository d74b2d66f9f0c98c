"""Writing an annotated clip."""

import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

BITS_PER_PIXEL = 0.4
MAX_SIDE_PX = 2048
MAX_PENDING_FRAMES = 4


class VideoWriter:
    """MPEG-4 Part 2 in MP4: FFmpeg's own encoder, which is not GPL and takes little of the model's CPU time."""

    def __init__(self, file: Path, frames_per_second: float, width: int, height: int) -> None:
        self._container = av.open(f"file:{file.absolute()}", "w", format="mp4")
        self._stream = self._container.add_stream("mpeg4", Fraction(frames_per_second).limit_denominator(100))
        scale, codec = min(1, MAX_SIDE_PX / max(width, height)), self._stream.codec_context
        codec.width, codec.height = (2 * math.ceil(scale * side / 2) for side in (width, height))
        codec.bit_rate = round(BITS_PER_PIXEL * codec.width * codec.height * frames_per_second)
        codec.gop_size = 1  # motion estimation would double the encoder's time
        self._encoder, self._pending = ThreadPoolExecutor(1), deque[Future[None]]()

    def _encode(self, rgb: np.ndarray) -> None:
        codec = self._stream.codec_context
        if rgb.shape[:2] != (codec.height, codec.width):
            rgb = cv2.resize(rgb, (codec.width, codec.height))
        yuv = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420).view(np.uint8)
        self._container.mux(self._stream.encode(av.VideoFrame.from_numpy_buffer(yuv, "yuv420p")))

    def write(self, rgb: np.ndarray) -> None:
        """Encodes in another thread. A picture of another size is scaled to the stream's."""
        self._pending.append(self._encoder.submit(self._encode, rgb))
        if len(self._pending) > MAX_PENDING_FRAMES:
            self._pending.popleft().result()

    def close(self) -> None:
        with self._container, self._encoder:
            for future in self._pending:
                future.result()
            self._container.mux(self._stream.encode())
