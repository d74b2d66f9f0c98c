"""From a project to its kits, with FLARE's provisioner."""

import logging
from pathlib import Path
from typing import Any

from nvflare.lighter.prov_utils import prepare_builders, prepare_packager
from nvflare.lighter.provision import prepare_project
from nvflare.lighter.provisioner import Provisioner
from nvflare.lighter.utils import load_yaml

from fedcc.errors import FedccError
from fedcc.flare.deploy.builder import KitBuilder
from fedcc.settings.yaml_file import read_yaml

BUILDER = f"{KitBuilder.__module__}.{KitBuilder.__name__}"

SILENT = logging.Logger("provisioner", logging.CRITICAL)


def read_project(file: Path) -> dict[str, Any]:
    if not file.exists():
        raise FedccError(f"{file} is missing; name a project file, or run `fedcc init` to write one")
    if not isinstance(read_yaml(file), dict):
        raise FedccError(f"{file}: not a FLARE project; start from provisioning/project.yml")
    values: dict[str, Any] = load_yaml(file)  # with FLARE's `include`
    return values


def provision(values: dict[str, Any], out: Path, source: Path | None = None) -> tuple[Path, list[str]]:
    """The new folder of kits, and warnings. `out` keeps its certificate authority, so its earlier kits stay valid."""
    where = source or "the project"
    try:
        project, builders, packager = prepare_project(values), prepare_builders(values), prepare_packager(values)
    except Exception as error:  # FLARE's checks share no base class
        raise FedccError(f"{where}: {error}") from None
    ours = next((builder for builder in builders if isinstance(builder, KitBuilder)), None)
    if ours is None:
        raise FedccError(f"{where}: the sites' kits would have no policy; add {BUILDER} to `builders`")
    if not project.get_server():
        raise FedccError(f"{where}: add a participant of type `server`")
    ours.project_file = source
    ours.read(project)
    context = Provisioner(str(out.resolve()), builders, packager).provision(project, logger=SILENT)
    if context.get_errors() or not context.get_result_location():
        raise FedccError(f"{where}: FLARE made no kits. {' '.join(context.get_errors())}")
    return Path(context.get_result_location()), context.get_warnings()
