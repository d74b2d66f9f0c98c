"""A site's frames for a job, whichever its task."""

from collections.abc import Sequence

from fedcc.data.planes.site_planes import load_plane_data
from fedcc.data.records import SPLITS, SiteData, Split
from fedcc.data.site_data import load_site_data
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.job import ModelSettings
from fedcc.settings.site import SiteSettings


def load_job_data(site: SiteSettings, job: ModelSettings, splits: Sequence[Split] = SPLITS) -> SiteData:
    """The result has all three splits; `splits` are those that must hold frames."""
    return (load_plane_data if job.task == "planes" else load_site_data)(site, job.classes, splits)


def require_class_labels(data: SiteData, classes: Sequence[str], splits: Sequence[Split]) -> None:
    """A class that a site does not label would be learned as absent there, and its detections scored as false."""
    known = {index for split in splits for frame in data.splits[split] for index in frame.classes}
    if missing := [name for index, name in enumerate(classes) if index not in {*known, *data.unlabelled_classes}]:
        raise FedccError(
            f"no {' or '.join(splits)} frame is labelled with {', '.join(missing)}. If the site does not label that, "
            f"write `unlabelled_classes: [{', '.join(missing)}]` in its site.yaml; otherwise add the labels",
            ErrorKind.CLASSES,
        )
