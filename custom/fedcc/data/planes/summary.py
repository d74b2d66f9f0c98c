"""What `fedcc check` and `fedcc preflight` say about a site's planes."""

from collections import Counter
from typing import Any

from fedcc.data.planes.fetal_planes_db import find_table
from fedcc.data.planes.site_planes import default_classes, survey_planes
from fedcc.data.problems import Problems
from fedcc.data.records import SPLITS
from fedcc.errors import FedccError
from fedcc.settings.site import SiteSettings


def only_planes(site: SiteSettings) -> bool:
    """Whether its `data` is plainly of planes: FETAL_PLANES_DB, or the same folder as its `planes`."""
    return site.data is not None and (site.data == site.planes or find_table(site.data) is not None)


def summarise_planes(site: SiteSettings, classes: list[str] | None, problems: Problems) -> dict[str, Any]:
    if site.phantom or site.overlay is None:
        problems.error("settings", "", "a site of planes needs `data`, and `overlay`, which may be []")
        return {"frames": 0, "patients": 0, "splits": {}}
    try:
        names = classes or default_classes(site)
        splits = survey_planes(site, names, SPLITS, problems).splits
    except FedccError as error:
        problems.error("classes", "", str(error))
        splits = {}
    return {
        "frames": sum(map(len, splits.values())),
        "patients": len({frame.patient for frames in splits.values() for frame in frames}),
        "training_patients": len({frame.patient for frame in splits.get("train", ())}),
        "splits": {split: Counter(names[frame.classes[0]] for frame in frames) for split, frames in splits.items()},
    }
