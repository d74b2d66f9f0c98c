"""Reads a site's export whole: labels, frames and patients, with every problem on the way. Splits come later."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fedcc.data.draft_review import identify_draft, identify_unmarked_drafts
from fedcc.data.fact_cache import Facts
from fedcc.data.facts import learn_facts
from fedcc.data.labels.export import Box, Entry, Export, clean_name
from fedcc.data.labels.layouts import read_export
from fedcc.data.lost_frames import check_site_losses
from fedcc.data.patients import assign_patients
from fedcc.data.problems import Problems
from fedcc.data.unlabelled_classes import drop_unlabelled_boxes
from fedcc.settings.site import SiteSettings

_SAME_SHAPE = 0.01
"""How far a frame's proportions may differ from its label file's, after an export has resized it."""


@dataclass
class Survey:
    settings: SiteSettings
    """With the phantom's folder filled in, at a phantom site."""
    export: Export
    problems: Problems

    @property
    def frames(self) -> list[Entry]:
        """The entries that training would use."""
        return [entry for entry in self.export.entries if entry.used]

    @property
    def lost_frames(self) -> list[Entry]:
        """The unreadable entries, and the labels without a frame."""
        return [*(entry for entry in self.export.entries if entry.unreadable), *self.export.orphans]


def survey_site(settings: SiteSettings) -> Survey:
    if settings.phantom is not None:
        from fedcc.data.phantom.dataset import phantom_site

        settings = phantom_site(settings)
    assert settings.data is not None
    problems = Problems()
    export = read_export(settings.data, problems)
    export.entries.sort(key=lambda entry: entry.path)
    _inspect_frames(export, settings, frame_problems := Problems())  # first, since it compares the export's own boxes
    _rename_classes(export, settings, problems)
    drop_unlabelled_boxes(export, settings, problems)
    if not problems.errors:
        _refuse_all_background(export, problems)
    problems += frame_problems
    survey = Survey(settings, export, problems)
    identify_unmarked_drafts(survey.frames, settings.data)
    check_site_losses(survey.frames, survey.lost_frames, settings.max_unreadable_share, problems)
    _settle_unlabelled(export, settings, problems)
    assign_patients(export.entries, export.root, settings, problems)
    assign_patients(export.orphans, export.root, settings, Problems())
    problems[:] = dict.fromkeys(problems)
    return survey


def _rename_classes(export: Export, settings: SiteSettings, problems: Problems) -> None:
    names = {clean_name(own): clean_name(job) for own, job in settings.class_names.items()}
    if not names or not export.class_names:
        return
    for own in (own for own in names if own not in export.class_names):
        known = ", ".join(export.class_names)
        problems.error("classes", "", f"site.yaml: `class_names` renames `{own}`, but the export's classes are {known}")
    export.class_names = list(dict.fromkeys(names.get(name, name) for name in export.class_names))
    for entry in (*export.entries, *export.orphans):
        entry.boxes = tuple(dict.fromkeys(Box(names.get(name, name), xyxy) for name, xyxy in entry.boxes))


def _refuse_all_background(export: Export, problems: Problems) -> None:
    if not export.entries:
        reasons = "".join(f"; {reason}" for reason in export.absent.values())
        problems.error("layout", export.root, f"the export holds no frames; export the pictures too{reasons}")
    elif not any(entry.boxes for entry in export.entries):
        message = "the labels hold no box at all; export them again, in a format that fits the shapes that were drawn"
        problems.error("no_labels", export.root, message)


def _inspect_frames(export: Export, settings: SiteSettings, problems: Problems) -> None:
    entries = [entry for entry in export.entries if entry.label or settings.unlabelled != "skip"]
    results = learn_facts(list(dict.fromkeys(entry.path for entry in entries)), export.root, settings.threads)
    for entry in entries:
        result = results[entry.path]
        if isinstance(result, Facts):
            _use(entry, result, problems)
            entry.draft_id = identify_draft(entry, result.draft_mark, export.class_names) if entry.used else None
        elif result.too_large:
            problems.error("too_large", entry.path, result.reason)
        else:
            entry.unreadable = True
            problems.warn("unreadable", entry.path, f"is skipped, since it {result.reason}")


def _use(entry: Entry, facts: Facts, problems: Problems) -> None:
    if facts.frames > 1:
        cure = "cut it into frames with `fedcc cut`, and label those"
        if entry.label:
            problems.error("clip", entry.path, f"holds many frames, and its label does not say which it means; {cure}")
        else:
            problems.warn("clip", entry.path, f"is left out, since it holds many frames; {cure}")
        return
    entry.width, entry.height, entry.digest, entry.used = facts.width, facts.height, facts.digest, True
    entry.perceptual_hash = facts.perceptual_hash
    if entry.stated_size and entry.boxes:
        width, height = entry.stated_size
        if abs(width / height * facts.height / facts.width - 1) > _SAME_SHAPE:
            problems.error(
                "size",
                entry.path,
                f"is {facts.width} x {facts.height}, but {entry.label} drew its boxes on {width:g} x {height:g}; the "
                "frame was cropped or turned (perhaps by an EXIF tag), so export frames and labels together again",
            )


def _settle_unlabelled(export: Export, settings: SiteSettings, problems: Problems) -> None:
    unlabelled: Sequence[Entry] = [entry for entry in export.entries if entry.used and entry.label is None]
    if not unlabelled or any(problem.kind == "no_labels" for problem in problems):
        return
    if settings.unlabelled is None:
        problems.error(
            "unlabelled",
            "",
            f"{len(unlabelled):,} frames have no label file, such as {unlabelled[0].path}. In site.yaml, write "
            "`unlabelled: background` if they were looked at and show no target, or else `unlabelled: skip`",
        )
        for entry in unlabelled:
            problems.warn("unlabelled", entry.path, "has no label file")
        return
    # A misnamed label file leaves an orphan and an unlabelled frame, which would be learned as background.
    per_split = Counter(entry.split for entry in unlabelled)
    for orphan in export.orphans:
        if orphan.boxes and (per_split[orphan.split] or orphan.split is None):
            problems.error(
                "orphan",
                str(orphan.label),
                "has boxes for a frame that is not there, while frames without labels count as background; it may "
                "belong to one of those, so correct its name or remove it",
            )
