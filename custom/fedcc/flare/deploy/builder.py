"""The provisioning step that turns FLARE's stock kits into FedCC's."""

import json
import shutil
import sys
from pathlib import Path

from nvflare.lighter.spec import Builder, Project, ProvisionContext

from fedcc.errors import FedccError
from fedcc.federation.job_folder import RESERVED_NAMES, read_job_settings
from fedcc.flare.deploy.kit import SITES_FILE
from fedcc.flare.deploy.site_file import KitSiteFile
from fedcc.flare.job import Launch, render_job
from fedcc.settings.site import SITE_FILE

TEMPLATES = Path(__file__).with_name("templates")
POLICY_FILES = ("privacy.json", "authorization.json", "resources.json", "log_config.json")
"""One of these beside a site's `site.yaml` replaces the default."""
STOCK_POLICY_FILES = ("privacy.json.sample", "authorization.json.default", "resources.json.default")
SERVICE_FILE = "fedcc.service"


class KitBuilder(Builder):
    """Comes after FLARE's `StaticFileBuilder` in a project file."""

    def __init__(self, sites: str = "site_configs", jobs: str | None = "jobs", allow_phantom: bool = False) -> None:
        """`sites` and `jobs` are looked for in the current folder, beside the project file, and one level above it."""
        self._sites_name, self._jobs_name, self._allow_phantom = sites, jobs, allow_phantom
        # FLARE tells a builder nothing about the project file, but its own commands have it as an argument.
        self.project_file = next((Path(word) for word in sys.argv[1:] if word.endswith((".yml", ".yaml"))), None)

    def read(self, project: Project) -> None:
        """Find every mistake before anything is written."""
        sites = self._find(self._sites_name, "sites")
        self._sites: dict[str, KitSiteFile] = {}
        for name in (client.name for client in project.get_clients()):
            if name in RESERVED_NAMES:
                raise FedccError(f"a site cannot be called {name}; rename it")
            if not (sites / name / SITE_FILE).is_file():
                raise FedccError(f"the project names the site {name}, but {sites / name / SITE_FILE} is missing")
            self._sites[name] = KitSiteFile.read(sites / name, self._allow_phantom)
            for file in _own_policy(self._sites[name]):
                try:
                    json.loads(file.read_bytes())
                except ValueError as error:
                    raise FedccError(f"{file}: not valid JSON: {error}") from None
        if not self._sites:
            raise FedccError("the project names no site; add a participant of type `client`")
        metas = sorted(self._find(self._jobs_name, "jobs").glob("*/meta.json")) if self._jobs_name else []
        self._jobs = {meta.parent: read_job_settings(meta.parent) for meta in metas}

    def _find(self, name: str, argument: str) -> Path:
        project = self.project_file.resolve() if self.project_file else None
        places = [Path.cwd() / name, *([project.parent / name, project.parent.parent / name] if project else [])]
        if found := next((place for place in places if place.is_dir()), None):
            return found
        tried = ", ".join(map(str, dict.fromkeys(places)))
        raise FedccError(f"no folder at {tried}; correct `{argument}` of KitBuilder in the project file")

    def initialize(self, project: Project, ctx: ProvisionContext) -> None:
        self.read(project)
        Path(ctx.get_state_dir()).chmod(0o700)  # it holds every private key

    def build(self, project: Project, ctx: ProvisionContext) -> None:
        server = project.get_server()
        # POC mode makes the server's resources.json out of this file.
        shutil.copyfile(TEMPLATES / "server/resources.json", Path(ctx.get_local_dir(server), "resources.json.default"))
        for participant in (server, *project.get_clients()):
            shutil.copyfile(TEMPLATES / SERVICE_FILE, Path(ctx.get_ws_dir(participant), SERVICE_FILE))

        for client in project.get_clients():
            site, local = self._sites[client.name], Path(ctx.get_local_dir(client))
            for name in STOCK_POLICY_FILES:
                (local / name).unlink()
            for file in [*(TEMPLATES / "site").glob("*.json"), *_own_policy(site)]:
                shutil.copyfile(file, local / file.name)
            site.write(local)
            for note in site.notes:
                ctx.warning(f"{client.name}: {note}")

        for admin in project.get_admins():
            kit = Path(ctx.get_ws_dir(admin))
            shutil.copyfile(TEMPLATES / "admin/resources.json", kit / "local/resources.json.default")
            (kit / SITES_FILE).write_text(json.dumps(list(self._sites)))
            for job, settings in self._jobs.items():
                render_job(job, kit / "transfer" / job.name, list(self._sites), settings, Launch())


def _own_policy(site: KitSiteFile) -> list[Path]:
    return [file for name in POLICY_FILES if (file := site.source.with_name(name)).exists()]
