"""The counts that `fedcc check` shows, for each split and for the site."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fedcc.data.labels.export import Entry, Export
from fedcc.data.records import SPLITS

NO_SPLIT = "unsplit"


@dataclass(frozen=True)
class Tally:
    frames: int
    """Those in use: not the unreadable, nor the skipped."""
    patients: int
    positives: int
    """Frames with a box."""
    boxes: dict[str, int]
    empty_labels: int
    missing_labels: int
    orphan_labels: int
    unreadable: int


def tally_site(export: Export) -> Tally:
    return _tally(export.entries, len(export.orphans))


def tally_splits(export: Export) -> dict[str, Tally]:
    """Only the splits that hold something."""
    tallies = {}
    for split in (*SPLITS, None):
        entries = [entry for entry in export.entries if entry.split == split]
        orphans = sum(orphan.split == split for orphan in export.orphans)
        if entries or orphans:
            tallies[split or NO_SPLIT] = _tally(entries, orphans)
    return tallies


def count_rows(export: Export) -> list[list[str]]:
    """A table with a column for each split and one for the site, headings first."""
    columns = tally_splits(export) | {"all": tally_site(export)}
    tallies = columns.values()
    counts = {
        "patients": [tally.patients for tally in tallies],
        "frames": [tally.frames for tally in tallies],
        "frames with a box": [tally.positives for tally in tallies],
        **{f"{name} boxes": [tally.boxes.get(name, 0) for tally in tallies] for name in export.class_names},
        "empty labels": [tally.empty_labels for tally in tallies],
        "missing labels": [tally.missing_labels for tally in tallies],
        "orphan labels": [tally.orphan_labels for tally in tallies],
        "unreadable frames": [tally.unreadable for tally in tallies],
    }
    return [["", *columns], *([title, *(f"{count:,}" for count in row)] for title, row in counts.items())]


def _tally(entries: Sequence[Entry], orphans: int) -> Tally:
    frames = [entry for entry in entries if entry.used]
    return Tally(
        frames=len(frames),
        patients=len({frame.patient for frame in frames} - {None}),
        positives=sum(1 for frame in frames if frame.boxes),
        boxes=dict(sorted(Counter(box.name for frame in frames for box in frame.boxes).items())),
        empty_labels=sum(1 for frame in frames if frame.label and not frame.boxes),
        missing_labels=sum(1 for entry in entries if entry.label is None),
        orphan_labels=orphans,
        unreadable=sum(1 for entry in entries if entry.unreadable),
    )
