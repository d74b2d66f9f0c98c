"""Resolves `unlabelled_classes` of `site.yaml` against the site's classes and the job's."""

import re
from collections.abc import Sequence

from fedcc.data.labels.export import Export, clean_name
from fedcc.data.problems import Problems
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.site import SiteSettings


def get_unlabelled_indices(settings: SiteSettings, classes: Sequence[str]) -> tuple[int, ...]:
    """Indices into the job's `classes`. Listed names that are not in `classes` apply to other jobs."""
    problems = Problems()
    check_unlabelled_names(settings, classes, problems)
    if problems.errors:
        raise FedccError("\n".join(map(str, problems.errors)), ErrorKind.CLASSES)
    unlabelled = get_unlabelled_names(settings)
    return tuple(index for index, name in enumerate(classes) if clean_name(name) in unlabelled)


def get_unlabelled_names(settings: SiteSettings) -> set[str]:
    return {clean_name(name) for name in settings.unlabelled_classes}


def check_unlabelled_names(settings: SiteSettings, classes: Sequence[str], problems: Problems) -> None:
    """Report each listed name that misspells one of `classes`, and a list that leaves none of `classes`."""
    unlabelled, known = get_unlabelled_names(settings), [clean_name(name) for name in classes]
    spellings = {_normalize_spelling(name): name for name in known}
    renamed = {clean_name(source): clean_name(target) for source, target in settings.class_names.items()}
    for name in sorted(unlabelled.difference(known, renamed.values())):
        if expected := renamed.get(name) or spellings.get(_normalize_spelling(name)):
            message = f"site.yaml: `unlabelled_classes` lists `{name}`, but the job's name is `{expected}`; write that"
            problems.error("classes", "", message)
    for name in sorted(name for name in unlabelled.difference(known) if re.search(r"[,;]", name)):
        problems.error("classes", "", f"site.yaml: `unlabelled_classes` has `{name}` as one name; write [a, b]")
    if known and unlabelled.issuperset(known):
        message = f"site.yaml: `unlabelled_classes` lists every class ({', '.join(known)}), so no label is left to use"
        problems.error("classes", "", message)


def drop_unlabelled_boxes(export: Export, settings: SiteSettings, problems: Problems) -> None:
    """Remove the boxes of `unlabelled_classes`. `export` must already have the job's class names."""
    check_unlabelled_names(settings, export.class_names, problems)
    for name in sorted(get_unlabelled_names(settings)):
        if box_count := sum(box.name == name for entry in export.entries for box in entry.boxes):
            message = f"{box_count:,} boxes of {name} are dropped, since site.yaml lists it in `unlabelled_classes`"
            problems.warn("classes", "", message)
        for entry in (*export.entries, *export.orphans):
            entry.boxes = tuple(box for box in entry.boxes if box.name != name)


def _normalize_spelling(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())
