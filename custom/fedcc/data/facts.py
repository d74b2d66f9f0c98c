"""Inspects each picture once, to learn its size, whether it is whole, and whether it is a copy of another."""

import hashlib
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from fedcc.data.draft_marks import DRAFT_CHUNK_KEY
from fedcc.data.fact_cache import FactCache, Facts, stamp_of
from fedcc.data.formats import format_of, suffix_of
from fedcc.data.frames import UnreadableFrame, frame_count, read_frame, reading
from fedcc.data.progress import progress
from fedcc.data.readers.stills import read_png_text
from fedcc.data.similarity import compute_perceptual_hash

_BATCH = 256
_MAX_THREADS = 8


def learn_facts(paths: Sequence[str], root: Path, threads: int | None) -> dict[str, Facts | UnreadableFrame]:
    """Failures are not cached: a file that was locked, or still being copied, gets another chance."""
    cache = FactCache(root)
    known = cache.load()
    results: dict[str, Facts | UnreadableFrame] = {p: known[p] for p in paths if p in known and _is_fresh(p, known[p])}
    pending, fresh = [path for path in paths if path not in results], []
    inspected = progress(in_threads(_inspect, pending, threads), "Checking frames", "frames", len(pending))
    for path, result in zip(pending, inspected, strict=True):
        results[path] = result
        if isinstance(result, Facts):
            fresh.append((path, result))
        if len(fresh) == 4 * _BATCH:
            cache.store(fresh)
            fresh.clear()
    if fresh:
        cache.store(fresh)
    return results


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int | None
) -> Iterator[Result]:
    """Results in order, with few of them waiting. Decoders and hashes release the interpreter's lock."""
    with ThreadPoolExecutor(threads or min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        yield from pool.map(work, items, buffersize=_BATCH)


def _is_fresh(path: str, facts: Facts) -> bool:
    try:
        return stamp_of(path) == facts.stamp
    except OSError:
        return False


def _inspect(path: str) -> Facts | UnreadableFrame:
    file = Path(path)
    try:
        with reading(file):
            stamp = stamp_of(path)
            if not file.is_file():
                raise ValueError("it is not a regular file")
            is_clip = format_of(path) == "clip"
        frames = frame_count(file)
        if frames > 1 or is_clip:
            return Facts(stamp, 0, 0, max(frames, 2), b"")
        pixels = read_frame(file)
        with reading(file):
            draft_mark = read_png_text(file, DRAFT_CHUNK_KEY) if suffix_of(path) == ".png" else ""
    except UnreadableFrame as error:
        return UnreadableFrame(file, error.reason, error.too_large)  # A new one, whose traceback holds no pixels.
    height, width = pixels.shape
    digest = hash_pixels(pixels)
    return Facts(stamp, width, height, 1, digest, digest and compute_perceptual_hash(pixels), draft_mark)


def hash_pixels(pixels: np.ndarray) -> bytes:
    """16 bytes of SHA-256 over the shape and the values of a decoded frame. Empty if all values are equal."""
    if pixels.min() == pixels.max():
        return b""
    return hashlib.sha256(struct.pack(">II", *pixels.shape) + pixels.tobytes()).digest()[:16]
