"""A site's frames for a job: checked, split, and with the job's class numbers."""

from collections.abc import Sequence

from fedcc.data.check import check_site, missing_classes
from fedcc.data.labels.export import Entry, clean_name
from fedcc.data.problems import abridge, log_warning_count
from fedcc.data.records import SPLITS, Frame, SiteData, Split
from fedcc.data.unlabelled_classes import get_unlabelled_indices
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.site import SiteSettings


def load_site_data(settings: SiteSettings, classes: Sequence[str], splits: Sequence[Split] = SPLITS) -> SiteData:
    """Run the checks of `fedcc check`, and return the frames of all splits. Each of `splits` must hold some.

    Boxes of other classes than `classes` are dropped. Raises FedccError of kind DATA, with the problems, or CLASSES.
    """
    survey = check_site(settings, splits)
    if errors := survey.problems.errors:
        raise FedccError("\n".join(["the site's data cannot be used:", *map(str, abridge(errors))]), ErrorKind.DATA)
    numbers = {clean_name(name): number for number, name in enumerate(classes)}
    if reason := missing_classes(survey, list(numbers)):
        raise FedccError(f"{survey.settings.data}: {reason}", ErrorKind.CLASSES)
    if survey.problems:
        log_warning_count(len(survey.problems), "fedcc check")
    entries = survey.frames
    frames = {split: [_frame(entry, numbers) for entry in entries if entry.split == split] for split in SPLITS}
    unlabelled = get_unlabelled_indices(settings, classes)
    return SiteData(frames, survey.settings.overlay or (), settings.phantom is not None, unlabelled)


def _frame(entry: Entry, numbers: dict[str, int]) -> Frame:
    boxes = [box for box in entry.boxes if box.name in numbers]
    corners, classes = tuple(box.xyxy for box in boxes), tuple(numbers[box.name] for box in boxes)
    return entry.to_frame(corners, classes)
