"""Preprocessed frames, kept in this process's memory: decoding and resizing cost as much as a small model's step."""

from collections.abc import Hashable
from threading import Lock

import numpy as np

from fedcc.data.frames import read_frame, reading
from fedcc.data.preprocess import Preprocess
from fedcc.data.records import Frame

MAX_BYTES = 2**30

_frames: dict[Hashable, np.ndarray] = {}
_byte_count = 0
_lock = Lock()


def load_preprocessed_frame(frame: Frame, preprocess: Preprocess) -> np.ndarray:
    """A new array on every call. A file that has changed is read again."""
    global _byte_count
    with reading(frame.path):
        stat = frame.path.stat()
    key = frame.path, frame.index, stat.st_size, stat.st_ctime_ns, repr(preprocess)
    if (pixels := _frames.get(key)) is None:
        pixels = preprocess(read_frame(frame.path, frame.index))
        with _lock:
            # Nothing is evicted: every epoch reads every frame, so no other choice of frames would get more hits.
            if key not in _frames and _byte_count + pixels.nbytes <= MAX_BYTES:
                _frames[key], _byte_count = pixels, _byte_count + pixels.nbytes
    return pixels.copy()
