"""A check's findings for the terminal, and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fedcc.data.survey import Survey
from fedcc.data.tally import count_rows, tally_site, tally_splits
from fedcc.report.terminal import printable
from fedcc.settings.site import Rectangle


def counts_text(survey: Survey) -> str:
    rows = count_rows(survey.export)
    title_width = max(len(row[0]) for row in rows)
    return printable("\n".join(row[0].ljust(title_width) + "".join(f"{cell:>10}" for cell in row[1:]) for row in rows))


def check_json(survey: Survey, proposed: Sequence[Rectangle], page: Path | None) -> dict[str, Any]:
    return {
        "format": 1,
        "can_train": not survey.problems.errors,
        "layout": survey.export.layout,
        "classes": survey.export.class_names,
        **asdict(tally_site(survey.export)),
        "splits": {split: asdict(tally) for split, tally in tally_splits(survey.export).items()},
        "problems": [asdict(problem) for problem in survey.problems],
        "proposed_overlay": proposed,
        "page": page and str(page),
    }
