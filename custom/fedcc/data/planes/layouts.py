"""Each picture's plane, patient and split, from either layout."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from fedcc.data.labels.export import Entry, clean_name, split_of_folders
from fedcc.data.patients import assign_patients, patient_key
from fedcc.data.planes.fetal_planes_db import Row, find_table, name_key, read_table
from fedcc.data.problems import Problems
from fedcc.data.records import Split
from fedcc.data.walk import walk
from fedcc.settings.site import SiteSettings

VAL_SHARE = TEST_SHARE = 0.2
GENERAL_PLANES = frozenset({"fetal abdomen", "fetal brain", "fetal femur", "fetal thorax", "maternal cervix"})
PUBLISHED_NAMES = r"^Patient\d+"


def _lot(patient: str, split: Split) -> float:
    """From 0 to 1, by the patient alone: adding frames or patients moves nobody to another split."""
    return (
        int.from_bytes(hashlib.sha256(f"{split} {patient_key(patient)}".encode(errors="replace")).digest()[:4]) / 2**32
    )


def _plane_of(row: Row, wanted: Collection[str]) -> str:
    """The brain plane if the job names it, and else the general one. Both columns have an `Other`."""
    general = not GENERAL_PLANES.isdisjoint(wanted)
    if row.brain_plane.casefold() == "other" and general:
        return row.plane
    if row.plane.casefold() == "other" and not general:
        return row.brain_plane
    return row.brain_plane if row.brain_plane.casefold() in wanted or not general else row.plane


def _from_table(
    table: Path, wanted: Collection[str] | None, unlabelled: Collection[str], problems: Problems
) -> list[Entry]:
    pictures: dict[str, str] = {}
    rows, entries = read_table(table, problems), []
    for path in walk(str(table.parent), problems).pictures:
        if (first := pictures.setdefault(name_key(path), path)) != path and name_key(path) in rows:
            problems.error("label", path, f"has the same name as {first}, so its row fits both; keep one")
    for key, row in sorted(rows.items()):
        label = _plane_of(row, wanted or ())
        if key in pictures:
            entries.append(Entry(pictures[key], "train" if row.train else "test", label, patient=row.patient))
        elif label.casefold() in (wanted or ()) and label.casefold() not in unlabelled:
            problems.error("file", table, "names a picture that is not there; complete the download", row.line)
    if not problems.errors and (unlisted := sorted(pictures[key] for key in pictures.keys() - rows.keys())):
        problems.warn("label", unlisted[0], f"has no row in {table.name}; {len(unlisted)} such pictures are left out")
    return entries


def _from_folders(folder: Path, site: SiteSettings, wanted: Collection[str] | None, problems: Problems) -> list[Entry]:
    entries = []
    for path in walk(str(folder), problems).pictures:
        *folders, _ = os.path.relpath(path, folder).split(os.sep)
        names = [clean_name(name) for name in folders if split_of_folders([name]) is None]
        if names:
            label = site.class_names.get(names[0], names[0])
            entries.append(Entry(path, split_of_folders(folders), label, used=not wanted or label.casefold() in wanted))
        else:
            problems.error(
                "label", path, "is in no folder named after a plane; move it, or add FETAL_PLANES_DB_data.csv"
            )
    published = all(os.path.basename(one.path).startswith("Patient") for one in entries)
    if site.patient_id is None and site.patient_csv is None and published:
        site = site.model_copy(update={"patient_id": PUBLISHED_NAMES})
    elif site.patient_id is None and site.patient_csv is None:
        cure = "give a pattern as --patient-id, or as `patient_id` in site.yaml; '.+' if each patient has one frame"
        problems.error(
            "patient",
            folder,
            f"the names do not say which patient a frame shows, and splits must keep patients apart; {cure}",
        )
        return entries
    assign_patients(entries, folder, site, problems)
    return entries


def read_planes(
    site: SiteSettings, wanted: Collection[str] | None, problems: Problems, unlabelled: Collection[str] = ()
) -> list[Entry]:
    """All pictures, each with its plane as `label`. Splits that the data does not state are drawn by patient.

    `wanted` are the job's planes, case-folded: only their frames must be complete, except those of `unlabelled`.
    """
    folder = site.planes or site.data
    assert folder is not None
    table = find_table(folder)
    entries = (
        _from_table(table, wanted, unlabelled, problems) if table else _from_folders(folder, site, wanted, problems)
    )
    stated = {entry.split for entry in entries}
    for entry in entries:
        if entry.split is None and len(stated) > 1:
            problems.error("split", entry.path, "is in no train, val or test folder, as the others are; move it")
        if entry.patient is None:
            continue
        if entry.split is None:
            entry.split = "test" if _lot(entry.patient, "test") < TEST_SHARE else "train"
        if entry.split == "train" and "val" not in stated and _lot(entry.patient, "val") < VAL_SHARE:
            entry.split = "val"
    return entries
