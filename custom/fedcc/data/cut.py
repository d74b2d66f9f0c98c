"""Cuts clips and cines into PNG frames for labelling. Only pixels are copied: no header, date or file name."""

import hashlib
import re
from pathlib import Path

from fedcc.data.formats import format_of
from fedcc.data.frame_writer import OWNER_ONLY_DIRECTORY, OWNER_ONLY_FILE, write_frame
from fedcc.data.frames import UnreadableFrame, frame_count, iter_frames, reading
from fedcc.data.patients import find_patient
from fedcc.data.progress import progress
from fedcc.data.pseudonyms import Pseudonyms
from fedcc.errors import ErrorKind, FedccError


def patient_of(file: Path, relative: str, patient: str | None, pattern: re.Pattern[str] | None) -> str:
    """The given patient, or the one that the pattern finds, or the DICOM header's."""
    with reading(file):
        is_dicom = format_of(file) == "dicom"
        if is_dicom:
            from fedcc.data.readers.dicom import patient_id
        stated = patient_id(file) if is_dicom else ""
    found = patient or (find_patient(pattern, relative) if pattern else stated)
    if found and found.strip():
        return found
    if pattern:
        raise FedccError(f"{file}: the pattern '{pattern.pattern}' finds no patient in `{relative}`", ErrorKind.DATA)
    message = "does not say whose it is; give `--patient ID`, or `--patient-id PATTERN` for the file names"
    raise FedccError(f"{file}: {message}", ErrorKind.DATA)


def cut_file(file: Path, patient: str, out: Path, every: int, pseudonyms: Pseudonyms) -> tuple[str, int]:
    """Write each `every`-th frame as `<patient>_<clip>_<frame>.png`. Returns the names' start, and how many.

    Frames that are already there keep their content, so an interrupted cut can be run again.
    """
    total = frame_count(file)
    with reading(file), file.open("rb") as stream:
        content = hashlib.file_digest(stream, "sha256").digest()
    name, count = f"{pseudonyms.patient(patient)}_{pseudonyms.clip(content)}", 0
    out.mkdir(OWNER_ONLY_DIRECTORY, parents=True, exist_ok=True)
    try:
        for index, frame in enumerate(progress(iter_frames(file), file.name, "frames", total or None)):
            if index % every == 0:
                target = out / f"{name}_{index:06d}.png"
                if target.exists():
                    target.chmod(OWNER_ONLY_FILE)
                else:
                    write_frame(target, frame)
                count += 1
    except UnreadableFrame as error:
        written = f"; its first {count} frames were written as {name}_*.png" if count else ""
        raise FedccError(f"{error}{written}", ErrorKind.DATA) from None
    if not count:
        raise FedccError(f"{file}: holds no frame", ErrorKind.DATA)
    return name, count
