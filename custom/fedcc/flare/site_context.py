"""Where a site finds its own settings and keeps its records. The job has no say in either."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext

from fedcc.data.training_record import KIT_RECORDS
from fedcc.federation.job_folder import default_sites
from fedcc.federation.messages import Message
from fedcc.federation.replies import Failure
from fedcc.federation.site_records import SiteRecords, error_kind
from fedcc.flare.simulation import RECORDS_VARIABLE, SITES_VARIABLE, launch_directory
from fedcc.settings.site import SITE_FILE, SiteSettings, load_site_settings

log = logging.getLogger(__name__)

REQUEST_PROPERTY = "fedcc.request"
"""The Executor leaves the task's request here for the filter, as a private property of the task's context."""


def find_simulated_sites(fl_ctx: FLContext, workspace: Path) -> Path:
    """The directory of the simulated sites' directories."""
    if SITES_VARIABLE in os.environ:
        return Path(os.environ[SITES_VARIABLE])
    return default_sites(Path(fl_ctx.get_prop(FLContextKey.ARGS).job_folder), launch_directory(workspace))


def find_simulated_records(site: str, workspace: Path) -> SiteRecords:
    if RECORDS_VARIABLE in os.environ:
        return SiteRecords(Path(os.environ[RECORDS_VARIABLE], site))
    return SiteRecords(workspace / site / KIT_RECORDS)


@dataclass(frozen=True)
class SiteContext:
    name: str
    folder: Path
    records: SiteRecords
    simulated: bool

    @classmethod
    def of(cls, fl_ctx: FLContext) -> Self:
        name, workspace = fl_ctx.get_identity_name(), fl_ctx.get_engine().get_workspace()
        root = Path(workspace.get_root_dir()).resolve()
        if not fl_ctx.get_prop(FLContextKey.SIMULATE_MODE, False):
            return cls(name, Path(workspace.get_site_config_dir()), SiteRecords(root / KIT_RECORDS), simulated=False)
        sites = find_simulated_sites(fl_ctx, root.parent)
        return cls(name, sites / name, find_simulated_records(name, root.parent), simulated=True)

    def settings(self) -> SiteSettings:
        site = load_site_settings(self.folder / SITE_FILE)
        if self.simulated:
            return site.model_copy(update={"share": site.share.model_copy(update={"phantom": True})})
        return site

    def failure(self, task: str, error: Exception) -> Message:
        """Keep the details here and send their kind. FLARE's own logs get no details, as it can ship them."""
        kind = error_kind(error)
        with suppress(OSError):  # the disk may be full
            self.records.log_error(task, error)
        details = f"{error}\n" if self.simulated else ""
        log.warning("%s failed [%s]: %sDetails: %s", self.name, kind, details, self.records.errors_file)
        return Message.of(Failure(failure=kind))
