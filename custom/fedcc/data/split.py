"""Makes or extends a site's split manifest. No file moves, and no patient changes split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fedcc.data.balance import Group, balance
from fedcc.data.check import find_leaks, merge_repeats, missing_classes
from fedcc.data.labels.export import Entry
from fedcc.data.manifest import Manifest, read_manifest, write_manifest
from fedcc.data.patients import patient_key
from fedcc.data.problems import Problems, abridge
from fedcc.data.records import SPLITS, Split
from fedcc.data.survey import Survey, survey_site
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.site import SiteSettings

DEFAULT_SHARE = 0.15


@dataclass(frozen=True)
class SplitRequest:
    """What is None comes from the existing manifest, or else is the default."""

    seed: int | None = None
    val_share: float | None = None
    test_share: float | None = None
    classes: Sequence[str] | None = None
    """The classes that make a frame positive. All, if None."""
    ignore_export: bool = False


@dataclass(frozen=True)
class SplitResult:
    survey: Survey
    """With each frame in its new split."""
    kept: int
    """Patients who stay where the manifest or the export had them."""
    dealt: int


def split_site(settings: SiteSettings, file: Path, request: SplitRequest) -> SplitResult:
    if settings.phantom is not None:
        raise FedccError("a phantom site comes already split")
    survey = survey_site(settings)
    old = read_manifest(file, survey.problems) if file.exists() else None
    manifest = _plan(old, request)
    kept = manifest.splits()
    if not request.ignore_export:
        kept |= _export_splits(survey.frames, kept)
    merge_repeats(survey, across_splits=True)
    if errors := survey.problems.errors:
        raise FedccError("\n".join(["correct these before splitting:", *map(str, abridge(errors))]), ErrorKind.DATA)
    if request.classes and (reason := missing_classes(survey, request.classes)):
        raise FedccError(reason, ErrorKind.CLASSES)

    groups = _groups(survey.frames)
    shares: dict[Split, float] = {"val": manifest.val_share, "test": manifest.test_share}
    shares["train"] = 1 - sum(shares.values())
    chosen = balance([_measure(frames, kept, request.classes) for frames in groups], shares, manifest.seed)
    if empty := [split for split in SPLITS if split not in chosen]:
        message = f"no patient is left for {' or '.join(empty)}; a site needs three or more, and check `patient_id`"
        raise FedccError(message, ErrorKind.PATIENTS)

    # Patients whose frames are gone keep their place, in case they come back.
    members = {split: {patient_key(name): name for name in getattr(manifest, split)} for split in SPLITS}
    for frames, split in zip(groups, chosen, strict=True):
        for frame in frames:
            frame.split = split
        for patient in _patients(frames):
            members[split].setdefault(patient_key(patient), patient)
    manifest = manifest.model_copy(update={split: tuple(sorted(members[split].values())) for split in SPLITS})
    if manifest != old:
        write_manifest(manifest, file)
    patients = _patients(survey.frames)
    stayed = sum(patient_key(patient) in kept for patient in patients)
    return SplitResult(survey, kept=stayed, dealt=len(patients) - stayed)


def _plan(old: Manifest | None, request: SplitRequest) -> Manifest:
    plan = old or Manifest(
        format=1, seed=0, val_share=DEFAULT_SHARE, test_share=DEFAULT_SHARE, train=(), val=(), test=()
    )
    asked = {"seed": request.seed, "val_share": request.val_share, "test_share": request.test_share}
    plan = plan.model_copy(update={name: value for name, value in asked.items() if value is not None})
    if not (plan.val_share > 0 and plan.test_share > 0 and plan.val_share + plan.test_share < 1):
        raise FedccError("the shares of val and test are fractions above 0, such as 0.15, whose sum is below 1")
    return plan


def _export_splits(frames: Sequence[Entry], manifest: dict[str, Split]) -> dict[str, Split]:
    """The export's own split, if it is complete, keeps patients apart, and agrees with the manifest."""
    leaks = Problems()
    find_leaks(frames, leaks)
    placed = {frame.patient: frame.split for frame in frames if frame.patient and frame.split}
    splits = {patient_key(patient): split for patient, split in placed.items()}
    agrees = all(manifest.get(patient, split) == split for patient, split in splits.items())
    return splits if agrees and not leaks and set(splits.values()) == set(SPLITS) else {}


def _patients(frames: Sequence[Entry]) -> list[str]:
    return sorted({frame.patient for frame in frames if frame.patient})


def _groups(frames: Sequence[Entry]) -> list[list[Entry]]:
    """Each patient's frames. Patients who share a picture are joined, so that it cannot be in two splits."""
    joined: dict[str, str] = {}

    def leader(patient: str) -> str:
        while patient in joined:
            patient = joined[patient]
        return patient

    owners: dict[bytes, str] = {}
    for frame in frames:
        if frame.digest and frame.patient:
            first, second = sorted((leader(owners.setdefault(frame.digest, frame.patient)), leader(frame.patient)))
            if first != second:
                joined[second] = first
    groups = defaultdict(list)
    for frame in frames:
        groups[leader(frame.patient or "")].append(frame)
    return [groups[patient] for patient in sorted(groups)]


def _measure(frames: Sequence[Entry], kept: dict[str, Split], classes: Sequence[str] | None) -> Group:
    patients = _patients(frames)
    places = {kept[key] for key in map(patient_key, patients) if key in kept}
    if len(places) > 1:
        message = f"patients {', '.join(patients)} share a frame but are already in different splits"
        raise FedccError(f"{message}; `fedcc check` names the frame, so that you can remove it", ErrorKind.DATA)
    positives = sum(any(not classes or box.name in classes for box in frame.boxes) for frame in frames)
    return Group(len(frames), positives, len(patients), places.pop() if places else None)
