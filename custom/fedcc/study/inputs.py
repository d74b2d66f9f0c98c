"""The frames, labels and weights that a study's runs began with. One table must not mix runs from different ones."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fedcc.atomic import write_atomically
from fedcc.data.job_data import load_job_data
from fedcc.data.records import SiteData
from fedcc.data.training_record import get_user_record_directory, verify_fingerprint
from fedcc.errors import FedccError
from fedcc.federation.run_folder import ID_FILE
from fedcc.models.weights import read_backbone_weights
from fedcc.settings.job import JobSettings
from fedcc.settings.site import load_site_settings
from fedcc.study.runs import Run


@cache
def site_data(folder: Path, task: str, classes: tuple[str, ...]) -> SiteData:
    return load_job_data(load_site_settings(folder), JobSettings.parse({"task": task, "classes": classes}, folder))


def _frames_hash(folder: Path, task: str, classes: tuple[str, ...]) -> str:
    """With no folder or date in it, so that a copy of the data is the same data."""
    frames = [
        (split, one.path.name, one.path.stat().st_size, one.index, one.patient, one.boxes_xyxy, one.classes)
        for split, own in site_data(folder, task, classes).splits.items()
        for one in own
    ]
    return hashlib.sha256(repr(frames).encode()).hexdigest()


def _has_changed_fingerprint(run: Run) -> bool:
    """The sites' own records also cover the pixels, which `_frames_hash` does not."""
    if not (run.folder.path / ID_FILE).exists():
        return False
    try:
        for name, directory in run.sites.items():
            settings = run.cell.settings.for_data(load_site_settings(directory).phantom is not None)
            data = site_data(directory, settings.task, settings.classes)
            verify_fingerprint(get_user_record_directory(), run.folder.identity(), name, data)
    except FedccError:
        return True
    return False


def pin_inputs(runs: Sequence[Run]) -> None:
    """Note each new run's inputs beside its folder, and refuse to go on if those of a begun run have changed."""
    frames_hash, site_settings = cache(_frames_hash), cache(load_site_settings)
    weights_hash = cache(lambda backbone, place: read_backbone_weights(backbone, place).sha256)
    stale = []
    for run in runs:
        hashes = []
        try:
            for folder in run.sites.values():
                site = site_settings(folder)
                settings = run.cell.settings.for_data(site.phantom is not None)
                hashes.append(frames_hash(folder, settings.task, settings.classes))
                hashes.append(weights_hash(settings.backbone, site.backbone_weights) if settings.pretrained else "")
        except FedccError:  # the forecast or the table says what is missing
            continue
        file, inputs = run.folder.path.with_suffix(".inputs"), " ".join(hashes).encode()
        if not (run.folder.path.exists() and file.exists()):
            write_atomically(file, inputs)
        elif file.read_bytes() != inputs or _has_changed_fingerprint(run):
            stale.append(str(run.folder.path))
    if stale:
        cure = "Undo that, choose another --out, or delete them to run them anew:"
        raise FedccError(
            "\n  ".join([f"the frames, labels or weights have changed since some runs began. {cure}", *stale])
        )
