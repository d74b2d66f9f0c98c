"""`model.safetensors`: the trained tensors, and a card that says how to rebuild and use the model."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import model_validator
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fedcc import __version__
from fedcc.atomic import write_atomically
from fedcc.errors import FedccError
from fedcc.models.tensors import Tensors, tensors_sha256
from fedcc.settings.base import Settings
from fedcc.settings.job import JobSettings

MODEL_FORMAT = 4
"""4 hashes the tensors and all metadata together. 1 to 3 hash only the tensors, under the key `tensors_sha256`."""
UNHASHED_CARD_FORMATS = ("1", "2", "3")
FORMAT_KEY = "fedcc_format"
HASH_KEY = "fedcc_sha256"


class ModelCard(Settings):
    settings: JobSettings
    backbone_sha256: str
    phantom: bool
    """Trained on synthetic frames: of no use on patients."""
    masked: bool
    """Some site zeroed overlay rectangles, so frames need masking before prediction too."""
    round: int
    threshold: float | None = None
    """The score with the best F1 on validation, or 0 for a classifier. A checkpoint has none."""
    thresholds: tuple[float, ...] | None = None
    """The same for each class alone. Models before format 4 have none."""
    run_id: str | None = None
    """The run that trained the model, under which each site keeps its training record. None before format 4."""
    version: str = __version__

    @model_validator(mode="after")
    def _check_threshold_count(self) -> Self:
        if self.thresholds is not None and len(self.thresholds) != len(self.settings.classes):
            raise ValueError(f"`thresholds` has {len(self.thresholds)} values for {len(self.settings.classes)} classes")
        return self

    def finished_threshold(self) -> float:
        if self.threshold is None:
            raise FedccError("this is a checkpoint, which has no threshold; use the run's model.safetensors")
        return self.threshold

    def get_class_thresholds(self) -> tuple[float, ...]:
        """One threshold for each of `settings.classes`."""
        return self.thresholds or (self.finished_threshold(),) * len(self.settings.classes)


@dataclass(frozen=True)
class ModelFile:
    card: ModelCard
    tensors: Tensors
    progress: str = ""
    """In a checkpoint, what the run needs to resume."""

    def write(self, path: Path) -> None:
        metadata = {FORMAT_KEY: str(MODEL_FORMAT), "card": self.card.model_dump_json(), "progress": self.progress}
        metadata[HASH_KEY] = _hash_contents(metadata, self.tensors)
        write_atomically(path, save(dict(self.tensors), metadata))


class DamagedModelError(FedccError):
    """The file is cut short or its bytes have changed."""


def _hash_contents(metadata: Mapping[str, str], tensors: Tensors) -> str:
    """Hash the metadata's stored text: a parsed card gains and loses settings from one release to the next."""
    hashed_metadata = {key: text for key, text in metadata.items() if key != HASH_KEY}
    dtypes = {name: tensor.dtype.name for name, tensor in tensors.items()}
    contents = json.dumps([hashed_metadata, dtypes, tensors_sha256(tensors)], sort_keys=True)
    return hashlib.sha256(contents.encode()).hexdigest()


def _verify_contents(metadata: Mapping[str, str], tensors: Tensors, path: Path) -> None:
    """A format 4 file has no `tensors_sha256`, so no damage to its metadata can make it pass as an older one."""
    stored_format, stored_hash = metadata.get(FORMAT_KEY), metadata.get(HASH_KEY)
    if stored_format in UNHASHED_CARD_FORMATS:
        is_intact = tensors_sha256(tensors) == metadata.get("tensors_sha256")
    else:
        # Hashing with MODEL_FORMAT tells a damaged format number from a newer one.
        hash_matches = _hash_contents({**metadata, FORMAT_KEY: str(MODEL_FORMAT)}, tensors) == stored_hash
        if not hash_matches and is_newer_format(stored_format, MODEL_FORMAT):
            raise FedccError(f"{path}: model format {stored_format} needs a newer FedCC; upgrade it")
        is_intact = hash_matches and stored_format == str(MODEL_FORMAT)
    if not is_intact:
        raise DamagedModelError(f"{path}: damaged: its contents do not match their hash; copy it again")


def is_newer_format(stored_format: str | None, current_format: int) -> bool:
    return stored_format is not None and stored_format.isdecimal() and int(stored_format) > current_format


def read_model(path: Path) -> ModelFile:
    """Read a model or checkpoint of any format, and verify its hash."""
    if not path.is_file():
        raise FedccError(f"{path}: no such file; name the model.safetensors of a run folder")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if FORMAT_KEY not in metadata and HASH_KEY not in metadata:
                raise FedccError(f"{path}: not a FedCC model; use the model.safetensors of a run folder")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise DamagedModelError(f"{path}: cut short, or not a safetensors file ({error}); copy it again") from None
    _verify_contents(metadata, tensors, path)
    if metadata[FORMAT_KEY] == "1":  # which had one head
        tensors = {re.sub(r"^head\.(?!late)", "head.members.0.", name): value for name, value in tensors.items()}
    return ModelFile(read_card(metadata.get("card", ""), path), tensors, metadata.get("progress", ""))


def read_card(text: str, source: Path) -> ModelCard:
    try:
        return ModelCard.parse(json.loads(text), source)
    except json.JSONDecodeError:
        raise DamagedModelError(f"{source}: its model card is damaged; copy it again") from None
