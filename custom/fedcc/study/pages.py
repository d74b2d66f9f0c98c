"""The study's page, which holds no frame, and the local sheet of several models' boxes on the same frames."""

from itertools import groupby

import numpy as np

from fedcc.report.drawing import FOUND, LABELLED
from fedcc.report.gallery import outcome_picture
from fedcc.report.pages import render
from fedcc.study.formats import interval_text, spread_text
from fedcc.study.outcomes import site_outcomes
from fedcc.study.results import Results

SHEET_MODELS, SHEET_FRAMES, SHEET_PX = 8, 2, 480


def study_page(results: Results) -> str:
    groups = [(measure, list(columns)) for measure, columns in groupby(results.columns, key=lambda column: column[0])]
    return render("study_page.html", results=results, groups=groups, spread=spread_text, interval=interval_text)


def sheet_page(results: Results) -> str | None:
    """The first rows' first seeds, on each site's frames with a box at even steps: no model's score picks them."""
    rows = [row for row in results.rows if row.pooled and row.cell.settings.task == "detection"][:SHEET_MODELS]
    frames: dict[str, list[tuple[str, str]]] = {}
    for site in results.sites:
        for row in rows:
            (run,) = (run for run in row.seeds[0] if site in run.sites)
            (data, outcomes), metrics = site_outcomes(run, site), run.folder.read_metrics()
            boxed = [one for one in outcomes if one.frame.classes]
            for number, part in enumerate(np.array_split(np.arange(len(boxed)), SHEET_FRAMES), start=1):
                if len(part):
                    names, test = metrics["settings"]["classes"], metrics["test"]
                    thresholds = test.get("thresholds") or dict.fromkeys(names, test["threshold"])
                    picture = outcome_picture(boxed[part[len(part) // 2]], data.overlay, thresholds, SHEET_PX)
                    frames.setdefault(f"{site}, frame {number}", []).append((row.cell.name, picture))
    return render("sheet_page.html", results=results, frames=frames, found=FOUND, labelled=LABELLED) if frames else None
