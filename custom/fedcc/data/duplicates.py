"""Finds frames that would count one patient as several, or score one picture more than once."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fedcc.data.formats import suffix_of
from fedcc.data.frames import UnreadableFrame, read_frame
from fedcc.data.labels.export import Entry
from fedcc.data.problems import Problems
from fedcc.data.similarity import find_similar_pairs, has_same_texture

_MAX_COMPARED_PAIRS = 200
_LOSSLESS_SUFFIXES = {".png", ".bmp"}
_ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]+\.\w+")


def find_copies(frames: Sequence[Entry]) -> list[tuple[Entry, Entry]]:
    """Pairs of an original and its copy under another patient: the same pixels, or resized or recompressed."""
    originals: dict[bytes, Entry] = {}
    copies = []
    for frame in (frame for frame in frames if frame.digest and frame.patient):
        if (original := originals.setdefault(frame.digest, frame)).patient != frame.patient:
            copies.append((original, frame))
    distinct = list(originals.values())
    indices = find_similar_pairs([one.perceptual_hash for one in distinct], [str(one.patient) for one in distinct])
    pairs = [(distinct[first], distinct[second]) for first, second in indices]
    for original, frame in [pair for pair in pairs if _may_be_converted(*pair)][:_MAX_COMPARED_PAIRS]:
        with suppress(UnreadableFrame):
            if has_same_texture(read_frame(Path(original.path)), read_frame(Path(frame.path))):
                copies.append((original, frame))
    return copies


def report_copies(copies: Sequence[tuple[Entry, Entry]], problems: Problems) -> None:
    for original, copy in copies:
        problems.error(
            "duplicate",
            copy.path,
            f"is the same picture as {original.path}, but under patient {copy.patient} and not {original.patient}; "
            "give both one patient id, or remove the copy and its label",
        )


def check_blank_patients(frames: Sequence[Entry], problems: Problems) -> None:
    """A constant frame has no digest, so copies of it would otherwise count as any number of patients."""
    imaged = {frame.patient for frame in frames if frame.digest}
    for patient, frame in {frame.patient: frame for frame in frames if frame.patient not in imaged}.items():
        if patient:
            message = f"is one flat shade, and patient {patient} has no other picture; export it again, or remove it"
            problems.error("blank", frame.path, message)


def check_augmented_copies(frames: Sequence[Entry], problems: Problems) -> None:
    """Roboflow names every augmented copy after its source. They may be trained on, but not scored."""
    sources: dict[tuple[str, str | None], Entry] = {}
    for frame in (frame for frame in frames if frame.split in ("val", "test")):
        match = _ROBOFLOW_NAME.fullmatch(os.path.basename(frame.path))
        if match and (first := sources.setdefault((match[1], frame.patient), frame)).path != frame.path:
            problems.error(
                "augmented",
                frame.path,
                f"is in {frame.split}, and has the same source as {first.path}; export from Roboflow without "
                "augmentation, and give different frames different names",
            )


def _may_be_converted(first: Entry, second: Entry) -> bool:
    is_lossless = {suffix_of(first.path), suffix_of(second.path)} <= _LOSSLESS_SUFFIXES
    return not is_lossless or (first.width, first.height) != (second.width, second.height)
