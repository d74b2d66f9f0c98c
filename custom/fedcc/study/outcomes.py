"""Each finished run's answers on the test frames. They belong to the sites, and are kept with their records."""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

from safetensors.numpy import load_file, save

from fedcc.atomic import write_atomically
from fedcc.data.job_data import load_job_data
from fedcc.data.records import SiteData
from fedcc.federation.site_records import SiteRecords
from fedcc.inference.evaluate import outcomes_as_in_a_run
from fedcc.models.model_file import read_model
from fedcc.settings.site import load_site_settings
from fedcc.study.runs import Run
from fedcc.training.evaluation import Detections, Outcome


@cache
def _at_site(model_file: Path, site: Path, records: SiteRecords) -> tuple[SiteData, list[Outcome]]:
    model, settings = read_model(model_file), load_site_settings(site)
    data = load_job_data(settings, model.card.settings, ["test"])
    frames = data.splits["test"]
    key = repr([model_file.stat().st_mtime_ns, *((frame.path, frame.path.stat().st_mtime_ns) for frame in frames)])
    file = records.subfolder(f"test-{hashlib.sha256(key.encode()).hexdigest()[:16]}.safetensors")
    if not file.exists():
        found = dict(outcomes_as_in_a_run(model, settings, data, "test"))
        parts = {
            f"{at}.{name}": part.copy() for at, one in enumerate(frames) for name, part in found[one]._asdict().items()
        }
        write_atomically(file, save(parts))
    parts = load_file(file)
    answers = (Detections(*(parts[f"{at}.{name}"] for name in Detections._fields)) for at in range(len(frames)))
    return data, list(map(Outcome, frames, answers, strict=False))


def site_outcomes(run: Run, site: str) -> tuple[SiteData, list[Outcome]]:
    return _at_site(run.folder.model_file, run.sites[site], SiteRecords(run.folder.sites_path / site))


def run_outcomes(run: Run) -> list[Outcome]:
    """At all its sites. Two sites' patients are never taken for one."""
    return [
        one._replace(frame=replace(one.frame, patient=f"{site}/{one.frame.patient}"))
        for site in run.sites
        for one in site_outcomes(run, site)[1]
    ]
