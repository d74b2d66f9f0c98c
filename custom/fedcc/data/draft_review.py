"""Refuses model-labelled drafts until a person has changed them, or confirmed them with `fedcc confirm`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedcc.atomic import write_atomically
from fedcc.data.draft_marks import DraftMark, identify_name_tag
from fedcc.data.labels.export import Entry
from fedcc.data.limits import MAX_LABEL_BYTES, MAX_TABLE_BYTES
from fedcc.data.problems import Problems
from fedcc.data.text import read_bytes
from fedcc.settings.base import Settings

_UNMARKED_DRAFTS_NOTICE = b"# Model-labelled drafts. A person must check every frame"
"""How the `data.yaml` of release 0.3.0's drafts starts. Their frames and labels have no marks."""


class Confirmations(Settings):
    format: Literal[1]
    drafts: tuple[str, ...]
    """The ids of the confirmed drafts."""


def identify_draft(entry: Entry, chunk_text: str, class_names: Sequence[str]) -> str | None:
    """The id of the draft that `entry` equals up to rounding, if any. Its boxes must be as the export has them."""
    size = entry.width, entry.height
    if chunk_text:
        with suppress(ValidationError):
            mark = DraftMark.model_validate_json(chunk_text)
            return mark.id if mark.matches(entry.boxes, size, class_names) else entry.label_draft_id
    corners = [box.xyxy for box in entry.boxes]
    return entry.label_draft_id or identify_name_tag(os.path.basename(entry.path), corners, size)


def identify_unmarked_drafts(frames: Sequence[Entry], data: Path) -> None:
    """Every frame below a `data.yaml` with the notice is a draft, since nothing shows whether it was changed."""

    @cache
    def is_below_notice(directory: str) -> bool:
        parent = os.path.dirname(directory)
        return _has_notice(os.path.join(directory, "data.yaml")) or (parent != directory and is_below_notice(parent))

    is_named = _has_notice(str(data))
    for frame in frames:
        if frame.draft_id is None and (is_named or is_below_notice(os.path.dirname(frame.path))):
            frame.draft_id = frame.digest.hex() or "blank"


def check_drafts(frames: Sequence[Entry], confirmed_file: Path | None, problems: Problems) -> None:
    if not (drafts := [frame for frame in frames if frame.draft_id]):
        return
    confirmed = read_confirmations(confirmed_file, problems) if confirmed_file else set()
    for frame in (frame for frame in drafts if frame.draft_id not in confirmed):
        problems.error(
            "draft",
            frame.path,
            "has a model-labelled draft as its label, which no person has changed or confirmed; correct it, or if it "
            "is right, run `fedcc confirm` on the site",
        )


def read_confirmations(file: Path, problems: Problems) -> set[str]:
    if (content := read_bytes(file, MAX_TABLE_BYTES, problems)) is None:
        return set()
    try:
        return set(Confirmations.model_validate_json(content).drafts)
    except ValidationError:
        problems.error("confirmations", file, "is no record of `fedcc confirm` in format 1; restore it, or delete it")
        return set()


def write_confirmations(file: Path, draft_ids: set[str]) -> None:
    record = Confirmations(format=1, drafts=tuple(sorted(draft_ids)))
    write_atomically(file, f"{record.model_dump_json(indent=2)}\n".encode())


def _has_notice(file: str) -> bool:
    return os.path.isfile(file) and _UNMARKED_DRAFTS_NOTICE in (read_bytes(file, MAX_LABEL_BYTES, Problems()) or b"")
