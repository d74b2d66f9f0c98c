"""Lists a data folder. Paths are plain strings here, since a `Path` for each of 100,000 files takes seconds."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fedcc.data.formats import FORMATS, SUPPORTED, format_of, is_unsupported_media, suffix_of
from fedcc.data.limits import MAX_FILES
from fedcc.data.problems import Problems
from fedcc.errors import ErrorKind, FedccError

_HOUSEKEEPING_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


@dataclass
class Listing:
    pictures: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """`.txt` files."""
    others: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Images and videos that are not in `pictures`, each with the reason."""


def walk(folder: str, problems: Problems) -> Listing:
    """`list_files`, with a warning for each image or video that is skipped."""
    listing = list_files(folder, problems)
    for path, reason in listing.skipped.items():
        problems.warn("format", path, reason)
    return listing


def list_files(folder: str, problems: Problems) -> Listing:
    """Every file below `folder` in sorted order, following links, and leaving out hidden files."""
    listing, pending, count = Listing(), [(folder, frozenset[str]())], 0
    while pending:
        current, above = pending.pop()
        real = os.path.realpath(current)
        if real in above:
            continue
        try:
            with os.scandir(current) as entries:
                for entry in entries:
                    if entry.name.startswith(".") or entry.name in _HOUSEKEEPING_FOLDERS:
                        # `._name` holds macOS metadata, not pixels.
                        if suffix_of(entry.name) in FORMATS and not entry.name.startswith("._"):
                            listing.skipped[entry.path] = "is not read, since it is hidden; remove the leading dot"
                        continue
                    if entry.is_dir():
                        pending.append((entry.path, above | {real}))
                    else:
                        _classify_file(listing, entry.path)
                    if (count := count + 1) > MAX_FILES:
                        message = f"{folder}: holds more than {MAX_FILES:,} files; name the export's own folder"
                        raise FedccError(message, ErrorKind.DATA)
        except OSError as error:
            problems.error("file", current, f"cannot be listed: {error.strerror}")
    return Listing(
        sorted(listing.pictures), sorted(listing.texts), sorted(listing.others), dict(sorted(listing.skipped.items()))
    )


def find_inputs(inputs: Sequence[Path], out: Path, problems: Problems) -> list[tuple[Path, str]]:
    """Each picture file that the inputs name, outside `out`, with its path within the folder that was given.

    Each image or video in a directory that is not read is an error of kind `format` in `problems`, with its path.
    """
    files: dict[Path, str] = {}
    out = out.resolve()
    for given in inputs:
        if given.is_dir():
            listing = list_files(str(given), problems)
            for path, reason in listing.skipped.items():
                if not Path(path).resolve().is_relative_to(out):
                    problems.error("format", path, reason)
            found = map(Path, listing.pictures)
            files |= {f: f.relative_to(given).as_posix() for f in found if not f.resolve().is_relative_to(out)}
        elif given.exists():
            files[given] = given.as_posix()
        else:
            problems.error("file", given, "is not there")
    if not files and not problems.errors:
        problems.error("file", inputs[0], f"holds no {SUPPORTED} file outside the output folder")
    return list(files.items())


def _classify_file(listing: Listing, path: str) -> None:
    try:
        if suffix_of(path) == ".txt":
            listing.texts.append(path)
        elif format_of(path):
            listing.pictures.append(path)
        elif is_unsupported_media(path):
            reason = f"is not read, since its format or suffix is not supported; convert it to {SUPPORTED}"
            listing.skipped[path] = reason
        else:
            listing.others.append(path)
    except OSError:
        listing.pictures.append(path)  # It will be reported as unreadable.
