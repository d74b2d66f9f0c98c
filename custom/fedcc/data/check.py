"""Every check of a site's data. `fedcc check` and training both run exactly these."""

from collections import defaultdict
from collections.abc import Sequence

from fedcc.data.draft_review import check_drafts
from fedcc.data.duplicates import check_augmented_copies, check_blank_patients, find_copies, report_copies
from fedcc.data.labels.export import Entry
from fedcc.data.lost_frames import check_group_losses
from fedcc.data.manifest import read_manifest
from fedcc.data.patients import patient_key
from fedcc.data.problems import Problems
from fedcc.data.records import SPLITS, Split
from fedcc.data.survey import Survey, survey_site
from fedcc.data.unlabelled_classes import check_unlabelled_names, get_unlabelled_names
from fedcc.settings.site import SiteSettings, compute_covered_share

_MASKED_WARNING_SHARE = 0.01
_MASKED_ERROR_SHARE = 0.5
"""From this share of a box on, its visible part cannot match it at an IoU above 0.5."""


def check_site(settings: SiteSettings, splits: Sequence[Split] = SPLITS) -> Survey:
    """The site's survey, with each frame in its final split. `splits` are those that must hold frames."""
    survey = survey_site(settings)
    readable = not survey.problems.errors
    if survey.settings.split_file is None or _apply_manifest(survey):
        find_leaks(survey.frames, survey.problems)
        _check_splits(survey, splits, readable)
    frames, problems, max_share = survey.frames, survey.problems, settings.max_unreadable_share
    leaked = {problem.file for problem in problems if problem.kind == "frame_leak"}
    report_copies([(original, copy) for original, copy in find_copies(frames) if copy.path not in leaked], problems)
    check_blank_patients(frames, problems)
    check_augmented_copies(frames, problems)
    check_group_losses(frames, survey.lost_frames, _get_box_names, max_share, problems)
    check_drafts(frames, settings.confirmed_file, problems)
    _check_masks(survey)
    return survey


def _get_box_names(entry: Entry) -> list[str]:
    return [box.name for box in entry.boxes]


def missing_classes(survey: Survey, classes: Sequence[str]) -> str | None:
    """Why the site cannot serve a job with these classes, if it cannot."""
    check_unlabelled_names(survey.settings, classes, problems := Problems())
    if problems:
        return problems[0].message
    known, unlabelled = survey.export.class_names, get_unlabelled_names(survey.settings)
    if missing := [name for name in classes if name not in known and name not in unlabelled]:
        return (
            f"the job asks for {', '.join(missing)}, but the site's classes are {', '.join(known)}; set the job's "
            f"`classes`, or rename one in site.yaml, as in `class_names: {{your name: {missing[0]}}}`. If the site "
            f"does not label it, write `unlabelled_classes: [{missing[0]}]`"
        )
    if not any(box.name in classes for frame in survey.frames for box in frame.boxes):
        return f"no frame has a box of {' or '.join(classes)}, so all would be background; check `class_names`"
    return None


def check_class_patients(survey: Survey, job_classes: Sequence[str] | None) -> None:
    """Report each class with too few training patients: of `job_classes`, or else of the export."""
    frames = [frame for frame in survey.frames if frame.split == "train"]
    unlabelled, min_patients = get_unlabelled_names(survey.settings), survey.settings.share.min_patients
    for name in (name for name in job_classes or survey.export.class_names if frames and name not in unlabelled):
        patient_count = len({frame.patient for frame in frames if name in _get_box_names(frame)})
        if patient_count < min_patients:
            report = survey.problems.error if job_classes and not patient_count else survey.problems.warn
            report(
                "class_patients",
                "",
                f"{patient_count} training patients have {name}, and a federated job with that class needs "
                f"{min_patients}; label more, or list it under `unlabelled_classes` in site.yaml",
            )


def find_leaks(frames: Sequence[Entry], problems: Problems) -> None:
    """Refuse a patient or a picture that is in two splits: its test score would be a training score."""
    patients: dict[str, dict[Split, Entry]] = defaultdict(dict)
    pictures: dict[bytes | str, Entry] = {}
    for frame in frames:
        if frame.split is None:
            continue
        if frame.patient:
            patients[frame.patient].setdefault(frame.split, frame)
        first = pictures.setdefault(frame.digest or frame.path, frame)
        if first.split != frame.split:
            twin = "" if first.path == frame.path else f", as {first.path},"
            message = f"the same frame is in {frame.split} and{twin} in {first.split}; keep it in one split"
            problems.error("frame_leak", frame.path, message)
    for patient, seen in patients.items():
        if len(seen) > 1:
            places = " and ".join(f"{split} ({seen[split].path})" for split in SPLITS if split in seen)
            problems.error("patient_leak", "", f"patient {patient} is in {places}; run `fedcc split` to part patients")


def _apply_manifest(survey: Survey) -> bool:
    """The manifest's splits replace the export's."""
    file = survey.settings.split_file
    assert file is not None
    manifest = read_manifest(file, survey.problems)
    if manifest is None:
        return False
    known = manifest.splits()
    patients = sorted({entry.patient for entry in survey.export.entries if entry.patient})
    splits = {patient: known.get(patient_key(patient)) for patient in patients}
    for entry in survey.export.entries:
        entry.split = splits.get(entry.patient or "")
    for orphan in survey.export.orphans:
        orphan.split = known.get(patient_key(orphan.patient or ""))
    survey.export.absent.clear()
    merge_repeats(survey)
    for patient in sorted({frame.patient for frame in survey.frames if frame.patient and frame.split is None}):
        survey.problems.error("new_patient", file, f"patient {patient} is in no split yet; run `fedcc split` again")
    return True


def merge_repeats(survey: Survey, *, across_splits: bool = False) -> None:
    """Keep one entry for a file that the export names twice, as an unsplit `data.yaml` does under train and val."""
    kept: dict[tuple[str, Split | None], Entry] = {}
    for entry in survey.export.entries:
        first = kept.setdefault((entry.path, None if across_splits else entry.split), entry)
        if first is not entry and set(first.boxes) != set(entry.boxes):
            message = f"has different boxes in {first.label} and in {entry.label}; keep one"
            survey.problems.error("pairing", entry.path, message)
    survey.export.entries = list(kept.values())


def _check_splits(survey: Survey, splits: Sequence[Split], readable: bool) -> None:
    problems = survey.problems
    if survey.settings.split_file is None:
        merge_repeats(survey)
    frames = survey.frames
    unsplit = [frame for frame in frames if frame.split is None]
    if unsplit and survey.settings.split_file is None:
        message = f"{len(unsplit):,} frames are in no split, such as {unsplit[0].path}; run `fedcc split` on the site"
        problems.error("split", "", message)
    for split in splits if frames and not unsplit else ():
        own = [frame for frame in frames if frame.split == split]
        if not own:
            reason = survey.export.absent.get(split, "the export has none")
            problems.error("split", "", f"there are no {split} frames: {reason}; add some, or run `fedcc split`")
        elif readable and not any(frame.boxes for frame in own):
            report = problems.error if split == "train" else problems.warn
            report("no_labels", "", f"no {split} frame has a box; check that its labels were exported")
    trained = len({frame.patient for frame in frames if frame.split == "train" and frame.patient})
    if "train" in splits and 0 < trained < survey.settings.share.min_patients:
        problems.warn(
            "few_patients",
            "",
            f"train has {trained} patients, and `share.min_patients` lets no update from fewer than "
            f"{survey.settings.share.min_patients} leave the site; a federated job needs more patients",
        )


def _check_masks(survey: Survey) -> None:
    overlay = survey.settings.overlay
    if overlay is None:
        message = "site.yaml must state `overlay`, the rectangles that hide burned-in text, or `overlay: []` if none"
        survey.problems.error("overlay", "", message)
    for frame in survey.frames if overlay else ():
        for box in frame.boxes:
            share = compute_covered_share(box.xyxy, overlay or ())
            message = f"the overlay covers {share:.0%} of a {box.name} box; shrink the overlay"
            if share >= _MASKED_ERROR_SHARE:
                survey.problems.error("masked_box", frame.path, f"{message}, or correct the box")
            elif share > _MASKED_WARNING_SHARE:
                survey.problems.warn("masked_box", frame.path, message)
