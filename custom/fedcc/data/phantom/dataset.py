"""Writes the phantom as an ordinary YOLO folder, which a site then reads like any other data."""

import hashlib
import shutil
from pathlib import Path

import platformdirs

from fedcc.data.phantom.scanners import SCANNERS
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.phantom import PhantomSettings
from fedcc.settings.site import SiteSettings

DRAWING_VERSION = 3
"""Part of the cache key: raise it with any change to the pictures, the labels or the layout."""
PATIENT_ID = r"^\w+_phantom\d+"

_SPLITS = ("train", "val", "test")
_DATA_FILE = "data.yaml"
_JPEG_QUALITY = 88


def phantom_site(settings: SiteSettings) -> SiteSettings:
    """Point a phantom site at its frames, drawing them on first use. Any other site is returned as it is."""
    phantom = settings.phantom
    if phantom is None:
        return settings
    digest = hashlib.sha256(f"{DRAWING_VERSION} {phantom.model_dump_json()}".encode()).hexdigest()
    folder = platformdirs.user_cache_path("fedcc") / "phantom" / f"{phantom.scanner}-{digest[:16]}"
    try:
        if not (folder / _DATA_FILE).is_file():
            _write_once(phantom, folder)
    except OSError as error:
        message = f"{folder}: cannot write the phantom: {error}; free some space, or set XDG_CACHE_HOME"
        raise FedccError(message, ErrorKind.DISK) from None
    overlay = tuple(SCANNERS[phantom.scanner].overlay) if settings.overlay is None else settings.overlay
    return settings.model_copy(update={"data": folder / _DATA_FILE, "patient_id": PATIENT_ID, "overlay": overlay})


def write_phantom(phantom: PhantomSettings, folder: Path) -> None:
    """Write `data.yaml`, `images/` and `labels/`. The same settings give the same bytes."""
    # Imported here, so that finding a cached phantom loads neither OpenCV nor NumPy.
    import cv2

    from fedcc.data.phantom.exam import examine

    for split in _SPLITS:
        (folder / "images" / split).mkdir(parents=True, exist_ok=True)
        (folder / "labels" / split).mkdir(parents=True, exist_ok=True)
    for patient in range(phantom.patients):
        split = _split_of(patient)
        for number, (pixels, box) in enumerate(examine(phantom, patient)):
            stem = f"{phantom.scanner}_phantom{patient:04d}_{number:03d}"
            _, jpeg = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))
            (folder / "images" / split / f"{stem}.jpg").write_bytes(jpeg.tobytes())
            label = "" if box is None else "0 " + " ".join(f"{value:.6f}" for value in box) + "\n"
            (folder / "labels" / split / f"{stem}.txt").write_text(label)
    (folder / _DATA_FILE).write_text("".join(f"{split}: images/{split}\n" for split in _SPLITS) + "names: [CC]\n")


def _split_of(patient: int) -> str:
    """Three of every five patients train. The first three fill every split, and later patients move nobody."""
    turns = ("train", "val", "test", "train", "train") if patient < 5 else ("train", "train", "val", "test", "train")
    return turns[patient % 5]


def _write_once(phantom: PhantomSettings, folder: Path) -> None:
    """Let one process draw while the others wait. `folder` appears whole or not at all."""
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if (folder / _DATA_FILE).is_file():
            return
        partial = folder.with_suffix(".partial")
        for leftover in (partial, folder):
            shutil.rmtree(leftover, ignore_errors=True)
        write_phantom(phantom, partial)
        partial.rename(folder)
