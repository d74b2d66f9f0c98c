"""The patient CSV, as spreadsheets save it: a `file` column, a `patient` column, and anything else."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fedcc.data.formats import without_suffix
from fedcc.data.labels.export import Entry
from fedcc.data.problems import Problems
from fedcc.data.table import read_rows

_HEADINGS = {
    "file": ("file", "filename", "filepath", "path", "image", "imagename", "frame"),
    "patient": ("patient", "patientid", "patientnum"),
}
_NO_VALUE = re.compile(r"|[-–—?]+|n/?a|n\.[ad]\.|nan|null|none|unknown|#.*[!?]|#n/[ad]", re.IGNORECASE)  # noqa: RUF001
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0")


@dataclass
class PatientTable:
    file: Path
    rows: dict[str, tuple[str, int]]
    """The patient and line of each frame's key."""

    def assign(self, entries: Sequence[Entry], problems: Problems) -> None:
        """Give each entry the patient of the row that spells out most of its path."""
        folders: dict[str, str] = {}
        by_name: dict[str, list[str]] = {}
        for key in self.rows:
            by_name.setdefault(key.rpartition("/")[2], []).append(key)
        for entry in entries:
            parts = _key(entry.path).split("/")
            tails = ("/".join(parts[start:]) for start in range(len(parts)))
            row = next((tail for tail in tails if tail in self.rows), None)
            if row is None:
                if entry.used:
                    near = by_name.get(parts[-1])
                    hint = f"line {self.rows[near[0]][1]} names another folder" if near else "add one"
                    problems.error("patient", entry.path, f"has no row with a patient in {self.file}; {hint}")
                continue
            entry.patient, line = self.rows[row]
            if folders.setdefault(row, os.path.dirname(entry.path)) != os.path.dirname(entry.path):
                message = f"fits frames in {folders[row]} and in {os.path.dirname(entry.path)}; write its folder too"
                problems.error("patient", self.file, message, line)


def read_patient_table(file: Path, problems: Problems) -> PatientTable | None:
    rows = read_rows(file, _HEADINGS, "patient", problems)
    if rows is None:
        return None
    table = PatientTable(file, {})
    for line, (name, patient) in rows:
        _add_row(table, name, patient, line, problems)
    return table


def _add_row(table: PatientTable, name: str, patient: str, line: int, problems: Problems) -> None:
    if not name or _NO_VALUE.fullmatch(patient):
        return  # A frame that needed this row is reported when it finds none.
    if _ROUNDED.fullmatch(patient):
        message = f"a spreadsheet has rounded the patient to {patient}; format the column as text and enter it again"
        problems.error("patient", table.file, message, line)
    if whole := _WHOLE_NUMBER.fullmatch(patient):
        patient = whole[1]
    earlier, earlier_line = table.rows.setdefault(_key(name), (patient, line))
    if earlier != patient:
        message = f"gives `{name}` to `{patient}`, but line {earlier_line} gives it to `{earlier}`; keep one, or "
        problems.error("patient", table.file, message + "write each frame's folder too", line)


def _key(path: str) -> str:
    path = without_suffix(unicodedata.normalize("NFC", " ".join(path.split())).replace("\\", "/"))
    return path.lower().removeprefix("./").lstrip("/")
