"""The checks that are possible when all of a run's sites are on this machine."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fedcc.data.duplicates import find_copies
from fedcc.data.job_data import load_job_data
from fedcc.data.labels.export import Entry
from fedcc.data.records import SiteData
from fedcc.data.training_record import get_user_record_directory, verify_fingerprint
from fedcc.errors import FedccError
from fedcc.federation.run_folder import RunFolder
from fedcc.federation.site_records import SiteRecords
from fedcc.models.model_file import read_model
from fedcc.settings.job import JobSettings
from fedcc.settings.site import SiteSettings, load_site_settings

log = logging.getLogger(__name__)


def refuse_shared_frames(sites: Mapping[str, SiteData]) -> None:
    """Each site checks its own splits, but cannot see that another site trains on its test frames."""
    entries, origins = [], {}
    for site, data in sites.items():
        for split, frames in data.splits.items():
            for frame in frames:
                # With the split as its patient, a copy is found only where it crosses splits.
                entry = Entry(str(frame.path), split, None, patient=split, width=frame.width, height=frame.height)
                entry.digest, entry.perceptual_hash = frame.digest, frame.perceptual_hash
                entries.append(entry)
                origins[id(entry)] = f"the {split} split of {site} ({frame.path})"
    for original, copy in find_copies(entries):
        raise FedccError(
            f"the same frame is in {origins[id(original)]} and in {origins[id(copy)]}; keep each patient at one site"
        )


def verify_local_sites(run: RunFolder, job: JobSettings, sites: Mapping[str, Path | SiteSettings]) -> None:
    """Refuse frames that leak between sites, and a finished run whose scores are not of these sites' data."""
    is_finished, loaded = run.is_finished(), {}
    if job.task == "evaluation" and run.model_file.exists():
        job = read_model(run.model_file).card.settings
    for name, site in sites.items():
        try:
            settings = load_site_settings(site) if isinstance(site, Path) else site
            loaded[name] = load_job_data(settings, job.for_data(settings.phantom is not None), ())
        except FedccError:
            if is_finished:  # otherwise the site reports this itself, beside every other site's mistakes
                raise
    refuse_shared_frames(loaded)
    if is_finished:
        verified = [verify_fingerprint(get_user_record_directory(), run.identity(), *site) for site in loaded.items()]
        caveat = "" if all(verified) else " This machine has no record of its data, which may have changed since."
        log.info("This run has already finished, and these are its stored results.%s", caveat)


@contextmanager
def use_local_sites(run: RunFolder, job: JobSettings, sites: Mapping[str, Path | SiteSettings]) -> Iterator[None]:
    """Verify the sites, and delete their cached frames however the run ends."""
    verify_local_sites(run, job, sites)
    try:
        yield
    finally:
        for directory in run.sites_path.glob("*/features"):
            SiteRecords(directory.parent).drop_features()
