"""The table of FETAL_PLANES_DB (Burgos-Artizzu et al. 2020), with each frame's patient, plane and official split."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from fedcc.data.formats import without_suffix
from fedcc.data.labels.export import clean_name
from fedcc.data.problems import Problems
from fedcc.data.table import read_rows

_HEADINGS = {
    "Image_name": ("imagename",),
    "Patient_num": ("patientnum",),
    "Plane": ("plane",),
    "Brain_plane": ("brainplane",),
    "Train": ("train",),
}
_NUMBER = re.compile(r"0*(\d+)([.,]0{1,2})?")
_TRUTH = {"1": True, "true": True, "0": False, "false": False}


class Row(NamedTuple):
    line: int
    patient: str
    plane: str
    brain_plane: str
    train: bool


def name_key(path: str) -> str:
    """How a row names its picture: with no folder, no ending and no regard to case."""
    return without_suffix(os.path.basename(path)).casefold()


def is_table(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name.startswith("fetal_planes_db") and name.endswith(".csv")


def find_table(folder: Path) -> Path | None:
    """In the folder, or in one just below it, as an unpacked download has it."""
    files = (file for pattern in ("[fF]*", "*/[fF]*") for file in sorted(folder.glob(pattern)))
    return next((file for file in files if is_table(file.name)), None)


def read_table(file: Path, problems: Problems) -> dict[str, Row]:
    """The rows by `name_key`."""
    rows: dict[str, Row] = {}
    for line, (name, patient, plane, brain_plane, train) in read_rows(file, _HEADINGS, "label", problems) or ():
        if not any((patient, plane, brain_plane, train)):  # an empty row, or a note
            continue
        number, in_train = _NUMBER.fullmatch(patient), _TRUTH.get(_NUMBER.sub(r"\1", train).lower())
        if number is None or in_train is None or not (name and plane and brain_plane):
            message = "needs a whole number as Patient_num, a name, both planes, and 1 or 0 as Train; correct it"
            problems.error("label", file, message, line)
            continue
        row = Row(line, f"Patient{number[1]}", clean_name(plane), clean_name(brain_plane), in_train)
        if (earlier := rows.setdefault(name_key(name), row))[1:] != row[1:]:
            problems.error("label", file, f"disagrees with line {earlier.line} about `{name}`; keep one", line)
    return rows
