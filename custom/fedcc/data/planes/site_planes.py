"""A site's frames for a planes job: checked, split, and with the job's class numbers."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from fedcc.data.duplicates import check_augmented_copies, check_blank_patients, find_copies, report_copies
from fedcc.data.fact_cache import Facts
from fedcc.data.facts import learn_facts
from fedcc.data.labels.export import Entry, clean_name
from fedcc.data.lost_frames import check_group_losses, check_site_losses
from fedcc.data.planes.fetal_planes_db import find_table
from fedcc.data.planes.layouts import read_planes
from fedcc.data.problems import Problems, abridge, log_warning_count
from fedcc.data.records import SPLITS, Frame, SiteData, Split
from fedcc.data.site_data import load_site_data
from fedcc.data.unlabelled_classes import get_unlabelled_indices
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.recipes import BRAIN_PLANES
from fedcc.settings.site import SiteSettings, load_site_settings, site_file

PHANTOM_PLANES = ("Mid-sagittal", "Other")
_MAX_PUBLISHED_COPY_SHARE = 0.005
"""FETAL_PLANES_DB is used as published, so up to this share of copies is left out, and not refused."""


def open_site(place: Path, patient_id: str | None, weights: Path | None) -> SiteSettings:
    """A site; or a bare folder of planes, whose frames are taken as they are."""
    bare = place.is_dir() and not site_file(place).exists()
    site = SiteSettings(data=place.absolute(), overlay=()) if bare else load_site_settings(place)
    given = {"patient_id": patient_id, "backbone_weights": weights}
    return SiteSettings.parse(dict(site) | {key: value for key, value in given.items() if value}, "the options")


def default_classes(site: SiteSettings) -> tuple[str, ...]:
    """The three brain planes of FETAL_PLANES_DB, or else every class folder."""
    if (folder := site.planes or site.data) is None:
        return PHANTOM_PLANES
    if find_table(folder):
        return BRAIN_PLANES
    names = sorted({str(entry.label) for entry in read_planes(site, None, Problems())})
    distinct = tuple({name.casefold(): name for name in names}.values())
    if len(distinct) < 2:
        message = (
            f"{folder}: has neither FETAL_PLANES_DB_data.csv, nor two or more folders of frames named after planes"
        )
        raise FedccError(message, ErrorKind.DATA)
    return distinct


def _phantom(site: SiteSettings, classes: Sequence[str], splits: Sequence[Split]) -> SiteData:
    """The frames that show the corpus callosum are mid-sagittal."""
    if sorted(classes) != sorted(PHANTOM_PLANES):
        raise FedccError(f"the phantom's planes are {' and '.join(PHANTOM_PLANES)}; set `classes`", ErrorKind.CLASSES)
    unlabelled = get_unlabelled_indices(site, classes)
    data = load_site_data(site.model_copy(update={"class_names": {}, "unlabelled_classes": ()}), ["CC"], splits)
    shown, other = ((classes.index(name),) for name in PHANTOM_PLANES)
    planes = {}
    for split, frames in data.splits.items():
        labelled = (replace(frame, boxes_xyxy=(), classes=shown if frame.classes else other) for frame in frames)
        planes[split] = [frame for frame in labelled if frame.classes[0] not in unlabelled]
    return replace(data, splits=planes, unlabelled_classes=unlabelled)


def _select_usable(entries: Sequence[Entry], site: SiteSettings, directory: Path, problems: Problems) -> list[Entry]:
    """The single, readable frames. No patient may be in two splits, and no picture under two patients."""
    facts, usable = learn_facts([entry.path for entry in entries], directory, site.threads), []
    first_of_patient: dict[str | None, Entry] = {}
    for entry in entries:
        found = facts[entry.path]
        if not isinstance(found, Facts) or found.frames > 1:
            reason = "is a clip; `fedcc cut` makes frames of it" if isinstance(found, Facts) else found.reason
            problems.warn("unreadable", entry.path, reason)
            entry.unreadable = True
            continue
        entry.width, entry.height, entry.digest = found.width, found.height, found.digest
        entry.perceptual_hash = found.perceptual_hash
        if (other := first_of_patient.setdefault(entry.patient, entry)).split != entry.split:
            message = f"is in {entry.split}, but its patient also has {other.path} in {other.split}; move one"
            problems.error("split", entry.path, message)
        usable.append(entry)
    lost = [entry for entry in entries if entry.unreadable]
    check_site_losses(usable, lost, site.max_unreadable_share, problems)
    check_group_losses(usable, lost, lambda entry: [str(entry.label)], site.max_unreadable_share, problems)
    check_blank_patients(usable, problems)
    check_augmented_copies(usable, problems)
    copies = find_copies(usable)
    if not find_table(directory) or len(copies) > _MAX_PUBLISHED_COPY_SHARE * len(usable):
        report_copies(copies, problems)
        return usable
    for original, copy in copies:
        problems.warn("duplicate", copy.path, f"is left out, as a copy of {original.path} of another patient")
    left_out = {copy.path for _, copy in copies}
    return [entry for entry in usable if entry.path not in left_out]


def survey_planes(site: SiteSettings, classes: Sequence[str], splits: Sequence[Split], problems: Problems) -> SiteData:
    """Frames of other planes than `classes` are left out. Raises FedccError if the data lacks one of `classes`."""
    folder = site.planes or site.data
    assert folder is not None
    numbers = {clean_name(name).casefold(): number for number, name in enumerate(classes)}
    unlabelled = get_unlabelled_indices(site, classes)
    entries = read_planes(site, list(numbers), problems, [name for name in numbers if numbers[name] in unlabelled])
    found = sorted({str(entry.label) for entry in entries})
    expected = [name for index, name in enumerate(classes) if index not in unlabelled]
    missing = [name for name in expected if clean_name(name).casefold() not in map(str.casefold, found)]
    # A site may lack a rare plane. If it has another name much like it, or hardly any of the planes, a name is wrong.
    unused = [name.casefold() for name in found if name.casefold() not in numbers]
    misspelt = any(get_close_matches(name.casefold(), unused, cutoff=0.8) for name in missing)
    if not problems.errors and (misspelt or len(expected) - len(missing) < min(len(expected), 2)):
        message = f"{folder}: has no frames of {', '.join(missing)}; it has {', '.join(found) or 'no frames'}"
        raise FedccError(f"{message}. Set `classes`, or map the names with `class_names`", ErrorKind.CLASSES)
    frames: dict[Split, list[Frame]] = {split: [] for split in SPLITS}
    if not problems.errors:
        selected = {clean_name(name).casefold() for name in expected}
        for one in _select_usable(
            [one for one in entries if str(one.label).casefold() in selected], site, folder, problems
        ):
            label = (numbers[str(one.label).casefold()],)
            if one.split in frames:
                frame = one.to_frame((), label)
                frames[one.split].append(frame)
        for split in (split for split in splits if not frames[split]):
            problems.error("split", folder, f"has no {split} frames; add patients, or use train, val and test folders")
    return SiteData(frames, site.overlay or (), phantom=False, unlabelled_classes=unlabelled)


def load_plane_data(site: SiteSettings, classes: Sequence[str], splits: Sequence[Split] = SPLITS) -> SiteData:
    if site.phantom:
        return _phantom(site, classes, splits)
    problems = Problems()
    data = survey_planes(site, classes, splits, problems)
    if errors := problems.errors:
        raise FedccError("\n".join(["the site's data cannot be used:", *map(str, abridge(errors))]), ErrorKind.DATA)
    if problems:
        log_warning_count(len(problems), "fedcc check --planes")
    return data
