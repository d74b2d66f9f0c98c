"""Says which patient each frame shows: from a pattern on its name, or from a table."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from fedcc.data.labels.export import Entry
from fedcc.data.patient_table import read_patient_table
from fedcc.data.problems import Problems
from fedcc.settings.site import SiteSettings, compile_patient_pattern

_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_MANY_FRAMES = 20


def patient_key(patient: str) -> str:
    """Equal for spellings that people and spreadsheets mix up: `P007`, `p007` and `P7`."""
    return _LEADING_ZEROS.sub("", unicodedata.normalize("NFC", patient).strip().casefold())


def find_patient(pattern: re.Pattern[str], relative_path: str) -> str | None:
    """The group named `patient`, or the only group, or else the whole match."""
    match = pattern.search(relative_path if "/" in pattern.pattern else relative_path.rpartition("/")[2])
    return match and (match["patient" if "patient" in pattern.groupindex else pattern.groups] or None)


def assign_patients(entries: Sequence[Entry], root: Path, settings: SiteSettings, problems: Problems) -> None:
    """Fill in each entry's patient. Only frames in use must have one."""
    if settings.patient_csv is not None:
        table = read_patient_table(settings.patient_csv, problems)
        if table is None:
            return
        table.assign(entries, problems)
    elif settings.patient_id is not None:
        _assign_by_pattern(entries, str(root), settings.patient_id, problems)
    else:
        problems.error(
            "patient",
            "",
            "site.yaml does not say which patient a frame shows, and splits must keep patients apart; add a pattern "
            "for the file names, such as `patient_id: '^Patient\\d+'`, or `patient_csv: patients.csv` for a table "
            "with the columns `file` and `patient`",
        )
    _merge_spellings(entries, problems)
    patients = [entry.patient for entry in entries if entry.used and entry.patient]
    if len(patients) >= _MANY_FRAMES and len(set(patients)) == len(patients):
        message = f"no two frames share a patient; make sure that `{patients[0]}` names a patient and not a frame"
        problems.warn("patient", "", message)


def _assign_by_pattern(entries: Sequence[Entry], root: str, patient_id: str, problems: Problems) -> None:
    pattern, prefix = compile_patient_pattern(patient_id), os.path.join(root, "")
    hint = "for a table, write `patient_csv`" if patient_id.lower().endswith(".csv") else "fix the pattern or the name"
    for entry in entries:
        relative = entry.path[len(prefix) :] if entry.path.startswith(prefix) else os.path.relpath(entry.path, root)
        entry.patient = find_patient(pattern, relative.replace(os.sep, "/"))
        if entry.used and entry.patient is None:
            searched = relative if "/" in patient_id else os.path.basename(relative)
            message = f"`patient_id: '{patient_id}'` finds no patient in `{searched}`; {hint}"
            problems.error("patient", entry.path, message)


def _merge_spellings(entries: Sequence[Entry], problems: Problems) -> None:
    """Taking two patients for one costs little. Taking one for two could put her in both train and test."""
    first: dict[str, str] = {}
    names = {}
    for patient in sorted({entry.patient for entry in entries if entry.patient}):
        names[patient] = first.setdefault(patient_key(patient), patient)
        if names[patient] != patient:
            problems.warn("patient", "", f"`{patient}` and `{names[patient]}` are taken to be the same patient")
    for entry in entries:
        entry.patient = entry.patient and names[entry.patient]
