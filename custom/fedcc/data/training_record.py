"""A site's record of the data behind each run. It names patients, and never leaves the site."""

import hashlib
import json
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import Literal, Self

from platformdirs import user_data_path

from fedcc.atomic import write_atomically
from fedcc.data.patients import patient_key
from fedcc.data.records import SPLITS, SiteData, Split
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.base import Settings
from fedcc.settings.site import site_file

KIT_RECORDS = "fedcc"
"""The directory of a provisioned site's records, in its kit."""
RECORD_DIRECTORY = "training"
"""Within that. It holds `RUN_ID/SITE.json`."""


def get_user_record_directory() -> Path:
    """For the sites of runs on this machine. It is outside the run, so that a copy of a model finds its records."""
    return user_data_path("fedcc") / RECORD_DIRECTORY


def list_record_directories(site: Path) -> list[Path]:
    """This user's, and that of the kit in whose `local/` the site's `site.yaml` may be."""
    return [get_user_record_directory(), site_file(site).parent.parent / KIT_RECORDS / RECORD_DIRECTORY]


def compute_fingerprint(data: SiteData) -> str:
    """A hash of the pixels, patients, labels, splits and overlay. Renaming or moving files does not change it."""
    frames = sorted(
        (split, patient_key(frame.patient), frame.digest.hex(), sorted(zip_longest(frame.classes, frame.boxes_xyxy)))
        for split in SPLITS
        for frame in data.splits[split]
    )
    return hashlib.sha256(json.dumps([frames, sorted(data.overlay), data.unlabelled_classes]).encode()).hexdigest()


class TrainingRecord(Settings):
    format: Literal[1] = 1
    fingerprint: str
    patients: frozenset[str]
    frame_digests: frozenset[str]
    """Both are of the training split, and empty if the run trains nothing."""

    @classmethod
    def build(cls, data: SiteData, is_training: bool) -> Self:
        frames = data.splits["train"] if is_training else ()
        return cls(
            fingerprint=compute_fingerprint(data),
            patients=frozenset(patient_key(frame.patient) for frame in frames),
            frame_digests=frozenset(frame.digest.hex() for frame in frames if frame.digest),
        )

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            return cls.model_validate(json.loads(file.read_bytes()))
        except ValueError:
            message = f"{file}: damaged, or written by a newer FedCC; restore it from a backup, or upgrade"
            raise FedccError(message, ErrorKind.CHANGED) from None


def write_record(directory: Path, run_id: str, site: str, record: TrainingRecord) -> None:
    (directory / run_id).mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(
        directory / run_id / f"{site}.json", json.dumps(record.model_dump(), default=sorted).encode(), 0o600
    )


def verify_fingerprint(directory: Path, run_id: str, site: str, data: SiteData) -> bool:
    """Raises if `data` differs from that with which the run began. Returns whether the site has a record of the run."""
    file = directory / run_id / f"{site}.json"
    if file.exists() and TrainingRecord.read(file).fingerprint != compute_fingerprint(data):
        raise FedccError(
            f"the frames, labels, splits or overlay of {site} differ from those with which the run began; restore "
            "them, or start a new run",
            ErrorKind.CHANGED,
        )
    return file.exists()


def refuse_trained_patients(
    directories: Iterable[Path], run_id: str | None, site: str, data: SiteData, split: Split
) -> bool:
    """Raises if the run trained on a patient of the val or test `split`. Returns whether the run has any record.

    Sites number their patients alike, so an id counts only in a record of the same name or with a frame in common.
    """
    files = [file for directory in directories if run_id for file in (directory / run_id).glob("*.json")]
    site_digests = {frame.digest.hex() for frames in data.splits.values() for frame in frames}
    for file in files if split != "train" else ():
        record = TrainingRecord.read(file)
        patients = record.patients if file.stem == site or record.frame_digests & site_digests else frozenset()
        trained = {
            frame.patient
            for frame in data.splits[split]
            if frame.digest.hex() in record.frame_digests or patient_key(frame.patient) in patients
        }
        if trained:
            raise FedccError(
                f"the model was trained at {file.stem} on {len(trained)} patients of the {split} split, such as "
                f"{min(trained)}, so its score would be too high; restore the split that its run had",
                ErrorKind.TRAINED,
            )
    return bool(files)
