"""The smallest real model and sites that the tests can train."""

from pathlib import Path

import yaml

from fedcc.federation.coordinator import coordinate
from fedcc.federation.exchange import Exchange
from fedcc.federation.messages import read_request
from fedcc.federation.run_folder import RunFolder
from fedcc.federation.site import Site
from fedcc.federation.site_records import SiteRecords
from fedcc.settings.job import JobSettings
from fedcc.settings.site import load_site_settings

PROJECT = Path(__file__).parent.parent
TINY = {"blocks": 1, "image_size": 56, "head_width": 16, "rounds": 3, "head_rounds": 1, "head_epochs": 1}
TINY["min_validation_score"] = 0  # it learns nothing
HOSTILE = "=<script>alert(1)</script>"


def tiny_settings(**changes):
    return JobSettings(**{**TINY, **changes})


def write_sites(folder, names=("north", "south"), **changes):
    """Phantom sites of 12, 18, 24... training frames."""
    for number, name in enumerate(names):
        phantom = {"scanner": "hera_w10", "seed": number, "patients": 10, "frames_per_patient": 2 + number % 3}
        (folder / name).mkdir(parents=True)
        values = {"phantom": phantom, "share": {"phantom": True}, **changes}
        (folder / name / "site.yaml").write_text(yaml.safe_dump(values))
    return folder


def open_sites(folder):
    return [
        Site(path.name, load_site_settings(path), SiteRecords(path / "records"), lambda *_: None)
        for path in sorted(folder.iterdir())
    ]


def direct_exchange(sites, tamper=lambda site, task, request, message: message):
    """Sites that answer in this process. `tamper` sees each reply on its way."""

    def transport(task, message):
        request = read_request(message)
        for site in sites:
            yield site.name, tamper(site.name, task, request, site.answer(task, request, message.read_tensors()))

    return Exchange(transport, [site.name for site in sites])


def run_directly(directory, sites, settings=None, **exchange):
    """Start or resume a federated run of the sites in the directory `sites`, in this process."""
    directory.mkdir(exist_ok=True)
    run = RunFolder(directory)
    coordinate(run.identity(), settings or tiny_settings(), run, direct_exchange(open_sites(sites), **exchange))
    return run
