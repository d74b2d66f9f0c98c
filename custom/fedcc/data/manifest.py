"""The split manifest: which patients train, validate and test. `fedcc split` writes it beside `site.yaml`."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError, model_validator

from fedcc.atomic import write_atomically
from fedcc.data.limits import MAX_TABLE_BYTES
from fedcc.data.patients import patient_key
from fedcc.data.problems import Problems
from fedcc.data.records import SPLITS, Split
from fedcc.data.text import read_bytes
from fedcc.settings.base import Settings


class Manifest(Settings):
    format: Literal[1]
    seed: int
    val_share: float
    test_share: float
    train: tuple[str, ...]
    val: tuple[str, ...]
    test: tuple[str, ...]

    @model_validator(mode="after")
    def _one_split_each(self) -> Self:
        splits = self.splits()
        for split in SPLITS:
            for patient in getattr(self, split):
                if (other := splits[patient_key(patient)]) != split:
                    raise ValueError(f"patient {patient} is in both {split} and {other}")
        return self

    def splits(self) -> dict[str, Split]:
        """Each patient's split, by `patient_key`."""
        return {patient_key(patient): split for split in SPLITS for patient in getattr(self, split)}


def read_manifest(file: Path, problems: Problems) -> Manifest | None:
    content = read_bytes(file, MAX_TABLE_BYTES, problems)
    if content is None:
        return None
    try:
        return Manifest.model_validate(json.loads(content))
    except ValidationError as error:
        mistake = error.errors()[0]
        reason = " ".join([*map(str, mistake["loc"]), mistake["msg"].removeprefix("Value error, ")])
        if mistake["loc"] == ("format",):
            reason = "its format is not 1, the only one that this version of FedCC reads"
    except ValueError as error:
        reason = str(error)
    problems.error("manifest", file, f"is no usable split manifest: {reason}; restore it from a backup, or correct it")
    return None


def write_manifest(manifest: Manifest, file: Path) -> None:
    write_atomically(file, (json.dumps(manifest.model_dump(), indent=2) + "\n").encode())
