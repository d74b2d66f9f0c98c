"""All that a site can find out by itself before it joins a run.

The checks import torch themselves, so that a broken installation is a finding and not a crash.
"""

import os
import platform
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.metadata import distribution, version
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from fedcc.data.check import check_site
from fedcc.data.planes.site_planes import default_classes
from fedcc.data.planes.summary import only_planes, summarise_planes
from fedcc.data.problems import Problems, abridge
from fedcc.data.training_record import KIT_RECORDS
from fedcc.errors import FedccError
from fedcc.federation.job_folder import parse_assignments, read_job_settings
from fedcc.flare.deploy.kit import SITE_STARTUP, Kit
from fedcc.models.weights import held_backbones, read_backbone_weights
from fedcc.settings.job import JobSettings, ModelSettings
from fedcc.settings.site import SITE_FILE, SiteSettings, load_site_settings, site_file
from fedcc.shipped import SHIPPED_DIRECTORY

REINSTALL = "install FedCC again into a new Python 3.14 environment"
RENEW_WITHIN = timedelta(days=30)


class Finding(NamedTuple):
    subject: str
    ok: bool
    text: str


def preflight(site: Path, job: Path | None = None, assignments: Sequence[str] = ()) -> Iterator[Finding]:
    """`site` is a kit, or a `site.yaml` or its folder. One that is in no kit has no server to check."""
    file = site_file(site / "local" if (site / SITE_STARTUP).exists() else site).resolve()
    if not file.exists():
        raise FedccError(f"{file} is missing; name a site's kit, or a folder with a {SITE_FILE}")
    kit = Kit.of_site(file.parent.parent) if (file.parent.parent / SITE_STARTUP).exists() else None
    yield _run_check("software", _check_versions)
    try:
        settings = load_site_settings(file)
    except FedccError as error:
        yield Finding("settings", False, str(error))
    else:
        yield Finding("settings", True, str(file))
        checks: dict[str, Callable[[], str]] = {}
        if not only_planes(settings):
            checks["data"] = partial(_data, settings, provisioned=kit is not None)
        if settings.planes or only_planes(settings):
            checks["planes"] = partial(_planes, settings)
        checks |= {"weights": partial(_weights, settings), "device": partial(_check_device, settings)}
        is_ready = True
        for subject, check in checks.items():
            yield (finding := _run_check(subject, check))
            is_ready &= finding.ok
        if is_ready:  # otherwise the step would repeat a failure above
            yield _run_check("training", partial(_check_training, settings, kit, job, assignments))
    if kit:
        yield _run_check("certificate", partial(_certificate, kit))
        yield _run_check("server", partial(_server, kit))


def _run_check(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, True, check())
    except (FedccError, OSError) as error:
        return Finding(subject, False, str(error))
    except Exception as error:  # a library that is missing, or that does not work with another, fails in any way
        return Finding(subject, False, f"{type(error).__name__}: {error}\nIf a library is at fault, {REINSTALL}")


def _check_versions() -> str:
    """Hold Python and each library to the package's own metadata, which a later `pip install` can violate."""
    package, python_version = distribution("fedcc"), platform.python_version()
    if python_version not in (supported := SpecifierSet(package.metadata["Requires-Python"])):
        raise FedccError(f"Python is {python_version}, but FLARE and FedCC need {supported}; {REINSTALL}")
    for requirement in map(Requirement, package.requires or ()):
        if requirement.marker is None and (installed := version(requirement.name)) not in requirement.specifier:
            raise FedccError(f"{requirement.name} is {installed}, but FedCC needs {requirement}; {REINSTALL}")
    return f"Python {python_version}, " + ", ".join(f"{name} {version(name)}" for name in ("fedcc", "nvflare", "torch"))


def _check_device(settings: SiteSettings) -> str:
    from fedcc.training.hardware import Hardware

    return str(Hardware.of(settings).device)


def _build_default_job(settings: SiteSettings) -> JobSettings:
    """The main job, or that of planes, on the site's own classes and weights."""
    if only_planes(settings):
        name, classes = "fedcc_planes", default_classes(settings)
    else:
        frames = check_site(settings).frames
        box_counts = Counter(box.name for frame in frames if frame.split == "train" for box in frame.boxes)
        name, classes = "fedcc_fedavg", (box_counts.most_common(1)[0][0],)
    job = read_job_settings(SHIPPED_DIRECTORY / "jobs" / name).overridden({"classes": classes})
    file = settings.backbone_weights
    held = held_backbones(file) if file and not file.is_dir() else []
    return job.overridden({"backbone": held[0]}) if held else job


def _check_training(settings: SiteSettings, kit: Kit | None, job: Path | None, assignments: Sequence[str]) -> str:
    from fedcc.federation.trial_step import run_trial_step

    job_settings = read_job_settings(job) if job else _build_default_job(settings)
    job_settings = job_settings.overridden(parse_assignments(assignments)).for_data(settings.phantom is not None)
    if kit is None:  # the simulator always allows the phantom
        settings = settings.model_copy(update={"share": settings.share.model_copy(update={"phantom": True})})
    elif not os.access(directory := records if (records := kit.path / KIT_RECORDS).exists() else kit.path, os.W_OK):
        raise FedccError(f"{directory} is not writable, so no reply could be audited; give it to the service's user")
    loss = run_trial_step(settings, job_settings)
    return f"one step of {job_settings.backbone} on {', '.join(job_settings.classes)}, loss {loss:.2f}"


def _data(settings: SiteSettings, provisioned: bool) -> str:
    if settings.phantom and provisioned and not settings.share.phantom:
        raise FedccError(f"{SITE_FILE} names the phantom; give it `data`, or set `share.phantom`")
    survey = check_site(settings)
    patients = len({frame.patient for frame in survey.frames if frame.split == "train"})
    return _enough(settings, survey.problems, len(survey.frames), patients)


def _planes(settings: SiteSettings) -> str:
    summary = summarise_planes(settings, None, problems := Problems())
    return _enough(settings, problems, summary["frames"], summary.get("training_patients", 0))


def _enough(settings: SiteSettings, problems: Problems, frames: int, patients: int) -> str:
    if errors := problems.errors:
        raise FedccError("\n".join(map(str, abridge(errors))))
    if patients < settings.share.min_patients:
        raise FedccError(f"{patients} training patients are fewer than `share.min_patients` asks for")
    return f"{frames:,} {'PHANTOM ' if settings.phantom else ''}frames, {patients:,} training patients"


def _weights(settings: SiteSettings) -> str:
    from fedcc.models.factory import create_network

    found = []
    for backbone in held_backbones(settings.backbone_weights) or [ModelSettings().backbone]:
        weights = read_backbone_weights(backbone, settings.backbone_weights)
        create_network(ModelSettings(backbone=backbone, blocks=1), weights.tensors)
        found.append(f"{backbone}, hash {weights.sha256[:12]}")
    return "; ".join(found)


def _certificate(kit: Kit) -> str:
    end = kit.valid_until()
    advice = "; ask the coordinator to renew it now" if end - datetime.now(UTC) < RENEW_WITHIN else ""
    return f"valid until {end:%Y-%m-%d}{advice}"


def _server(kit: Kit) -> str:
    kit.verify_server()
    return f"{kit.host}:{kit.port} answers, with this federation's certificate and the kit's identity"
