"""The local page of `fedcc evaluate`: the scores, and the best, worst, missed and false detections."""

from collections.abc import Mapping, Sequence
from heapq import nlargest
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fedcc.data.frames import read_frame
from fedcc.data.mask import masked
from fedcc.report.drawing import FOUND, LABELLED, draw_boxes
from fedcc.report.pages import data_url, render
from fedcc.report.tables import PLANE_COLUMNS, SCORE_COLUMNS, build_box_confusion_rows, build_class_rows
from fedcc.settings.site import Rectangle
from fedcc.training.evaluation import Outcome
from fedcc.training.metrics import match

SHOWN = 6
PICTURE_PX = 720


class Case(NamedTuple):
    rank: float
    """The highest are shown."""
    outcome: Outcome
    caption: str


def sort_cases(outcomes: Sequence[Outcome], thresholds: Sequence[float]) -> dict[str, list[Case]]:
    """By the matching that the scores use, at IoU 0.5. The closer half of the right boxes are the best."""
    right, missed, false = [], [], []
    for outcome in outcomes:
        found, true_classes = outcome.found, np.array(outcome.frame.classes, np.int64)
        overlaps = outcome.overlaps()
        (kept,) = np.nonzero(found.scores >= np.take(thresholds, found.classes))
        owners = match(overlaps, found.classes, true_classes)[kept, 0]
        for number, owner in zip(kept, owners, strict=True):
            score = f"score {found.scores[number]:.2f}"
            if owner < 0:
                false.append(Case(found.scores[number], outcome, score))
            else:
                right.append(Case(overlaps[number, owner], outcome, f"IoU {overlaps[number, owner]:.2f}, {score}"))
        for box in set(range(len(true_classes))) - set(owners):
            faint = found.scores[(overlaps[:, box] >= 0.5) & (found.classes == true_classes[box])].max(initial=0)
            missed.append(Case(-faint, outcome, f"best score on the labelled box {faint:.2f}"))
    right.sort(key=lambda case: -case.rank)
    half = (len(right) + 1) // 2
    worst = [case._replace(rank=-case.rank) for case in right[half:]]
    return {"best": right[:half], "worst": worst, "missed": missed, "false": false}


def outcome_picture(
    outcome: Outcome, overlay: Sequence[Rectangle], thresholds: Mapping[str, float], size_px: int = PICTURE_PX
) -> str:
    frame, size = outcome.frame, np.tile([outcome.frame.width, outcome.frame.height], 2)
    boxes = [(tuple(size * box), "", LABELLED) for box in frame.boxes_xyxy]
    names = list(thresholds)
    for box, score, kind in zip(*outcome.found, strict=False):
        if score >= thresholds[names[kind]]:
            boxes.append((tuple(size * box), f"{names[kind]} {score:.2f}", FOUND))
    picture = Image.fromarray(draw_boxes(masked(read_frame(frame.path, frame.index), overlay), boxes))
    picture.thumbnail((size_px, size_px))
    return data_url(picture)


def _planes_page(
    site: str, figures: Mapping[str, Any], outcomes: Sequence[Outcome], overlay: Sequence[Rectangle]
) -> str:
    names, mistakes = list(figures["classes"]), []
    wrong = (one for one in outcomes if one.found.classes[0] != one.frame.classes[0])
    for one in nlargest(2 * SHOWN, wrong, key=lambda one: one.found.scores[0]):
        caption = f"{names[one.frame.classes[0]]}, taken for {names[one.found.classes[0]]} ({one.found.scores[0]:.2f})"
        mistakes.append((outcome_picture(one, overlay, {}), one.frame.path.name, caption))
    return render(
        "planes_gallery.html",
        **figures,
        site=site,
        scores=figures,
        columns=PLANE_COLUMNS,
        class_rows=build_class_rows(figures, None, {}),
        mistakes=mistakes,
    )


def gallery_page(
    site: str, figures: Mapping[str, Any], outcomes: Sequence[Outcome], overlay: Sequence[Rectangle]
) -> str:
    if "confusion" in figures:
        return _planes_page(site, figures, outcomes, overlay)
    thresholds = figures["thresholds"]
    sections = {
        kind: [
            (outcome_picture(case.outcome, overlay, thresholds), case.outcome.frame.path.name, case.caption)
            for case in nlargest(SHOWN, cases, key=lambda case: case.rank)
        ]
        for kind, cases in sort_cases(outcomes, list(thresholds.values())).items()
    }
    colours = {"found": FOUND, "labelled": LABELLED}
    tables = {
        "class_rows": build_class_rows(figures, thresholds, {}),
        "confusion_rows": build_box_confusion_rows(figures),
    }
    return render(
        "gallery.html",
        **figures,
        site=site,
        scores=figures,
        columns=SCORE_COLUMNS,
        sections=sections,
        **colours,
        **tables,
    )
