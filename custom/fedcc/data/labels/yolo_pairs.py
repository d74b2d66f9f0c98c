"""Pairs pictures with YOLO label files: in the `labels` twin of an `images` folder, or beside the picture."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from fedcc.data.draft_marks import identify_signed_rows
from fedcc.data.formats import without_suffix
from fedcc.data.labels.export import Entry, Export
from fedcc.data.labels.yolo_rows import parse_label_rows, read_label_file
from fedcc.data.limits import MAX_LABEL_BYTES
from fedcc.data.problems import Problems
from fedcc.data.progress import progress
from fedcc.data.records import Split
from fedcc.data.text import read_lines


@dataclass
class Source:
    """Pictures that the export keeps together, and the text files that may label them."""

    folder: str
    split: Split | None
    pictures: list[str]
    texts: list[str]


def labels_twin(folder: str) -> str | None:
    """The folder with its last `images` replaced by `labels`, in the spelling that exists."""
    parts = folder.split(os.sep)
    for place in reversed(range(len(parts))):
        if parts[place].lower() == "images":
            twins = [
                os.sep.join([*parts[:place], name, *parts[place + 1 :]]) for name in ("labels", "Labels", "LABELS")
            ]
            return next((twin for twin in twins if os.path.isdir(twin)), twins[0])
    return None


def pair_key(path_without_suffix: str) -> str:
    """Names match as on Windows and macOS, where exports are made."""
    return unicodedata.normalize("NFC", path_without_suffix).lower()


def add_sources(export: Export, sources: Sequence[Source], problems: Problems) -> None:
    """Add each source's pictures with their boxes, and the label files that are left over."""
    labels: dict[str, str] = {}
    for source in sources:
        for text in source.texts:
            if (other := labels.setdefault(pair_key(text[:-4]), text)) != text:
                problems.error("pairing", text, f"has the same name as {other}; keep one")
    owners: dict[str, str] = {}
    for source in sources:
        entries = _pair(source, labels, owners, problems)
        if entries and not any(entry.label for entry in entries):
            expected = labels_twin(os.path.dirname(entries[0].path)) or source.folder
            problems.error(
                "no_labels",
                source.folder,
                f"none of its {len(entries):,} frames has a label file, such as "
                f"{os.path.join(expected, without_suffix(os.path.basename(entries[0].path)))}.txt; "
                "check the names of the labels folder and its files",
            )
        export.entries.extend(entries)
    for entry in progress(export.entries, "Reading labels", "files"):
        if entry.label is not None:
            rows = read_lines(entry.label, MAX_LABEL_BYTES, problems) or ()
            entry.boxes = parse_label_rows(rows, entry.label, export.class_names, problems)
            entry.label_draft_id = identify_signed_rows(rows)
    for source in sources:
        for text in source.texts:
            if text not in owners and os.path.basename(text).lower() != "classes.txt":
                owners[text] = ""
                boxes = read_label_file(text, export.class_names, Problems())
                export.orphans.append(Entry(f"{text[:-4]}.png", source.split, text, boxes))
                problems.warn("orphan", text, "is left out, since no frame has this name")


def _pair(source: Source, labels: dict[str, str], owners: dict[str, str], problems: Problems) -> list[Entry]:
    twin_of = cache(labels_twin)
    entries = []
    for picture in source.pictures:
        folder, _, stem = without_suffix(picture).rpartition(os.sep)
        keys = [pair_key(f"{place}{os.sep}{stem}") for place in (twin_of(folder), folder) if place]
        found = [labels[key] for key in keys if key in labels]
        if len(found) > 1:
            problems.error("pairing", picture, f"has two label files, {found[0]} and {found[1]}; keep one")
        for label in found:
            if (other := owners.setdefault(label, picture)) != picture:
                problems.error("pairing", label, f"could label {other} or {picture}; keep one of them")
        entries.append(Entry(picture, source.split, found[0] if found else None))
    return entries
