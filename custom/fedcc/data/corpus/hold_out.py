"""The patients and pictures that a later test will use, and that pretraining must therefore never see."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from fedcc.data.check import check_site
from fedcc.data.patients import find_patient, patient_key
from fedcc.data.planes.fetal_planes_db import find_table, is_table, read_table
from fedcc.data.planes.layouts import PUBLISHED_NAMES, read_planes
from fedcc.data.problems import Problems, abridge
from fedcc.data.walk import Listing
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.site import SITE_FILE, Rectangle, compile_patient_pattern, load_site_settings, site_file

_PLANES_DB_FRAME = re.compile(r"Patient\d+_Plane\d")
_LABEL_PROBLEM_KINDS = ("draft", "masked_box", "augmented", "blank")
"""These stop training, but do not make it unclear who is a test patient."""


def split_files(listing: Listing) -> list[Path]:
    """The files that say which patients are for testing."""
    return [Path(path) for path in listing.others if os.path.basename(path) == SITE_FILE or is_table(path)]


def may_hold_test_frames(listing: Listing) -> Path | str | None:
    named = (path for path in listing.pictures if _PLANES_DB_FRAME.match(os.path.basename(path)))
    return next(iter(split_files(listing)), None) or next(named, None)


@dataclass
class HoldOut:
    patients: dict[re.Pattern[str], set[str]] = field(default_factory=dict)
    """The test patients, by the pattern that finds them in a file's name."""
    files: set[str] = field(default_factory=set)
    known: set[str] = field(default_factory=set)
    """All patients that a table or a site gives a split."""
    overlays: dict[str, tuple[Rectangle, ...]] = field(default_factory=dict)
    """Of each site's own files."""

    def add(self, place: Path) -> None:
        """A `site.yaml`, FETAL_PLANES_DB's table, or the folder of either."""
        problems = Problems()
        table = place if is_table(str(place)) else None if site_file(place).exists() else find_table(place)
        if table:
            rows = read_table(table, problems).values()
            self._add_patients(PUBLISHED_NAMES, [(row.patient, not row.train) for row in rows])
        else:
            self._add_site(place, problems)
        if errors := problems.errors:
            lines = [f"{place}: its test patients cannot be told:", *map(str, abridge(errors))]
            raise FedccError("\n".join(lines), ErrorKind.DATA)

    def _add_site(self, place: Path, problems: Problems) -> None:
        site = load_site_settings(place)
        if site.data is None:
            return
        entries = read_planes(site, None, problems) if site.planes or find_table(site.data) else []
        if not find_table(site.data):
            survey = check_site(site)
            as_planes = read_planes(site, None, instead := Problems()) if survey.problems.errors else []
            if as_planes and not instead.errors and not any(entry.boxes for entry in survey.export.entries):
                entries += as_planes
            else:
                entries += survey.export.entries
                problems += (problem for problem in survey.problems if problem.kind not in _LABEL_PROBLEM_KINDS)
        tested = {entry.patient for entry in entries if entry.split == "test"} - {None}
        self._add_patients(
            site.patient_id or PUBLISHED_NAMES, [(one.patient, one.patient in tested) for one in entries if one.patient]
        )
        self.files |= {os.path.realpath(one.path) for one in entries if one.split == "test" or one.patient in tested}
        self.overlays |= {os.path.realpath(entry.path): site.overlay or () for entry in entries}

    def _add_patients(self, pattern: str, patients: list[tuple[str, bool]]) -> None:
        held = self.patients.setdefault(compile_patient_pattern(pattern), set())
        held |= {patient_key(patient) for patient, tested in patients if tested}
        self.known |= {patient_key(patient) for patient, _ in patients}

    def holds(self, path: str) -> bool:
        """Also a frame of FETAL_PLANES_DB whose patient no table knows: she may be one of its test patients."""
        name = os.path.basename(path)
        if _PLANES_DB_FRAME.match(name) and patient_key(name.partition("_")[0]) not in self.known:
            return True
        found = ((find_patient(pattern, path), held) for pattern, held in self.patients.items())
        return os.path.realpath(path) in self.files or any(one and patient_key(one) in held for one, held in found)
