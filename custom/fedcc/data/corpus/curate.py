"""From the sources' files to a corpus: each frame is judged, and those that pass are saved at one size."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fedcc.data.corpus import sweeps
from fedcc.data.corpus.hold_out import HoldOut, split_files
from fedcc.data.corpus.sieve import Fingerprint, Seen, fault_of, named_as_mask
from fedcc.data.facts import in_threads
from fedcc.data.formats import SUPPORTED, suffix_of
from fedcc.data.frames import UnreadableFrame, iter_frames, read_frame
from fedcc.data.mask import masked
from fedcc.data.problems import Problems
from fedcc.data.progress import progress
from fedcc.data.walk import list_files
from fedcc.errors import ErrorKind, FedccError

VERDICTS = ("kept", "held out", "mask", "dark", "flat", "duplicate", "unreadable")
ONE_FRAME_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")


class SourceFile(NamedTuple):
    source: str
    path: str
    relative: str


class Judged(NamedTuple):
    frame: int | None
    """None if the verdict is on the whole file."""
    verdict: str
    fingerprint: Fingerprint | None = None
    jpeg: bytes = b""
    reason: str = ""


def find_sources(folders: Sequence[Path], hold_out: HoldOut, problems: Problems) -> list[SourceFile]:
    """Each folder is a source. A lone folder with nothing but folders in it stands for those."""
    files: dict[str, SourceFile] = {}
    for folder in folders:
        listing = list_files(str(folder), problems)
        paths = sorted([*listing.pictures, *(path for path in listing.skipped if suffix_of(path) == sweeps.SUFFIX)])
        for path, reason in listing.skipped.items():
            if suffix_of(path) != sweeps.SUFFIX:
                problems.warn("format", path, reason)
        if not paths:
            raise FedccError(f"{folder}: no folder with {SUPPORTED} or .mha files; unpack the download", ErrorKind.DATA)
        for file in split_files(listing):
            hold_out.add(file)
        parent = len(folders) == 1 and all(one.is_dir() for one in folder.glob("[!.]*"))
        for path in paths:
            relative = Path(os.path.relpath(path, folder)).as_posix()
            source = relative.partition("/")[0] if parent else folder.resolve().name
            files.setdefault(os.path.abspath(path), SourceFile(source, os.path.abspath(path), relative))
    return list(files.values())


@dataclass
class Curator:
    hold_out: HoldOut
    size_px: int
    min_mean: float
    _kept: Seen = field(default_factory=Seen)
    _tested: Seen = field(default_factory=lambda: Seen(compared=None))

    def _judge_frame(self, number: int, pixels: np.ndarray, path: str) -> Judged:
        if fault := fault_of(pixels, self.min_mean):
            return Judged(number, fault)
        picture, jpeg = (
            Image.fromarray(masked(pixels, self.hold_out.overlays.get(os.path.realpath(path), ()))),
            io.BytesIO(),
        )
        picture.thumbnail((self.size_px, self.size_px), Image.Resampling.BOX)
        picture.save(jpeg, "JPEG", quality=95)
        return Judged(number, "kept", Fingerprint.of(pixels), jpeg.getvalue())

    def _judge(self, file: SourceFile) -> Iterator[Judged]:
        if named_as_mask(file.relative):
            yield Judged(None, "mask")
        elif self.hold_out.holds(file.path):
            yield Judged(None, "held out")
        else:
            frames = sweeps.iter_sweep if suffix_of(file.path) == sweeps.SUFFIX else iter_frames
            try:
                yield from (self._judge_frame(*one, file.path) for one in enumerate(frames(Path(file.path))))
            except UnreadableFrame as error:
                yield Judged(None, "unreadable", reason=error.reason)

    def _judge_ahead(self, file: SourceFile) -> Iterable[Judged]:
        """Single frames are judged in the threads. A clip's wait for their turn, or they would fill the memory."""
        return list(self._judge(file)) if suffix_of(file.path) in ONE_FRAME_SUFFIXES else self._judge(file)

    def curate(self, files: Sequence[SourceFile]) -> Iterator[tuple[SourceFile, Judged]]:
        """Every frame in order. A test frame's copy under another name is held out too."""
        tested = sorted({*self.hold_out.files, *(file.path for file in files if self.hold_out.holds(file.path))})
        for one in progress(in_threads(_fingerprint, tested, None), "Reading the test frames", "files", len(tested)):
            if one:
                self._tested.add(one)
        for file, frames in zip(
            progress(files, "Curating", "files"), in_threads(self._judge_ahead, files, None), strict=True
        ):
            for judged in frames:
                if judged.fingerprint is None:
                    yield file, judged
                elif judged.fingerprint in self._tested:
                    yield file, Judged(judged.frame, "held out")
                elif judged.fingerprint in self._kept:
                    yield file, Judged(judged.frame, "duplicate")
                else:
                    self._kept.add(judged.fingerprint)
                    yield file, judged


def _fingerprint(path: str) -> Fingerprint | None:
    with suppress(UnreadableFrame):
        return Fingerprint.of(read_frame(Path(path)))
    return None
