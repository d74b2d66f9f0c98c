"""An exported model: its inputs and outputs, and the metadata that says how to use it."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from fedcc.errors import FedccError
from fedcc.models.model_file import FORMAT_KEY, HASH_KEY, DamagedModelError, ModelCard, is_newer_format, read_card

ONNX_FORMAT = 3
"""3 has a hash of the whole file and a threshold for each class. 2 may be a classifier, which 1 may not."""
UNHASHED_FORMATS = ("1", "2")
INPUT = "frame"
HASH_PLACEHOLDER = "0" * 64
_HASH_ENTRY = re.compile(HASH_KEY.encode() + rb"\x12\x40([0-9a-f]{64})")
"""The serialised metadata entry: its key, then protobuf's tag and length for a value of 64 bytes."""

HashStatus = Literal["valid", "invalid", "absent"]


def outputs_of(card: ModelCard) -> list[str]:
    return ["scores", "classes"] if card.settings.task == "planes" else ["boxes", "scores", "classes"]


def metadata_of(card: ModelCard) -> dict[str, str]:
    last_step = "softmax" if card.settings.task == "planes" else "NMS"
    preprocessing = {
        "input": "one uint8 grey frame, (height, width), at its own size",
        "mask_overlay_first": card.masked,
        "in_the_graph": f"area resizing, padding, normalisation and {last_step}",
        "image_size": card.settings.image_size,
        "square": card.settings.square,
    }
    return {
        FORMAT_KEY: str(ONNX_FORMAT),
        HASH_KEY: HASH_PLACEHOLDER,
        "card": card.model_dump_json(),
        "classes": json.dumps(card.settings.classes),
        "threshold": str(card.finished_threshold()),
        "thresholds": json.dumps(card.get_class_thresholds()),
        "preprocessing": json.dumps(preprocessing),
    }


def _hash_content(content: bytes, entry: re.Match[bytes]) -> bytes:
    """The SHA-256 of the whole file, with HASH_PLACEHOLDER as the value of the hash's own `entry`."""
    view, digest = memoryview(content), hashlib.sha256()
    for part in (view[: entry.start(1)], HASH_PLACEHOLDER.encode(), view[entry.end(1) :]):
        digest.update(part)
    return digest.hexdigest().encode()


def insert_hash(content: bytes) -> bytes:
    """Fill in the hash of a serialised model whose metadata came from `metadata_of`."""
    (entry,) = _HASH_ENTRY.finditer(content)
    return content[: entry.start(1)] + _hash_content(content, entry) + content[entry.end(1) :]


def check_hash(content: bytes) -> HashStatus:
    """Works on the raw bytes, so that no runtime has to parse a damaged graph."""
    entry = _HASH_ENTRY.search(content)
    if entry is None:
        return "absent"
    return "valid" if entry[1] == _hash_content(content, entry) else "invalid"


def card_of(metadata: Mapping[str, str], file: Path, hash_status: HashStatus = "absent") -> ModelCard:
    """Only formats 1 and 2 may lack a valid hash."""
    stored_format = metadata.get(FORMAT_KEY)
    if stored_format is None:
        raise FedccError(f"{file}: not a FedCC model; use a file that `fedcc export` wrote")
    if is_newer_format(stored_format, ONNX_FORMAT):
        raise FedccError(f"{file}: ONNX model format {stored_format} needs a newer FedCC; upgrade it")
    card = read_card(metadata.get("card", ""), file)
    # Every card that is exported with a hash has the key `thresholds`, whatever its format number now says.
    predates_hash = stored_format in UNHASHED_FORMATS and "thresholds" not in card.model_fields_set
    if hash_status != "valid" and not predates_hash:
        raise DamagedModelError(f"{file}: damaged: its hash is missing; copy it again, or use `fedcc export`")
    return card


def is_onnx(file: Path) -> bool:
    return file.suffix.lower() == ".onnx"
