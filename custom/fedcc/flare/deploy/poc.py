"""A whole provisioned federation on loopback, for the length of one run."""

import logging
import socket
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fedcc.data.training_record import KIT_RECORDS, RECORD_DIRECTORY, get_user_record_directory
from fedcc.errors import FedccError
from fedcc.federation.job_folder import find_sites
from fedcc.federation.local_sites import use_local_sites
from fedcc.federation.run_folder import RunFolder
from fedcc.flare.deploy.admin import Admin
from fedcc.flare.deploy.kit import AdminKit, ServerAwayError
from fedcc.flare.deploy.provision import BUILDER, provision
from fedcc.flare.deploy.service import Service
from fedcc.flare.deploy.submission import Submission
from fedcc.flare.job import SERVER_RUNS
from fedcc.settings.job import JobSettings

log = logging.getLogger(__name__)

SERVER, ADMIN = "localhost", "admin@fedcc.example"
PATIENCE_SECONDS = 120
RETRIES = 1


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _project(sites: Path) -> dict[str, Any]:
    """FLARE binds a server that is called `localhost` to loopback alone."""
    return {
        "api_version": 3,
        "name": "fedcc_poc",
        "participants": [
            {"name": SERVER, "type": "server", "org": "coordinator", "fed_learn_port": free_port()},
            *({"name": name, "type": "client", "org": "hospital"} for name in find_sites(sites)),
            {"name": ADMIN, "type": "admin", "org": "coordinator", "role": "project_admin"},
        ],
        "builders": [
            {"path": "nvflare.lighter.impl.workspace.WorkspaceBuilder"},
            {"path": "nvflare.lighter.impl.static_file.StaticFileBuilder", "args": {"config_folder": "config"}},
            {"path": "nvflare.lighter.impl.cert.CertBuilder"},
            {"path": BUILDER, "args": {"sites": str(sites.resolve()), "jobs": None, "allow_phantom": True}},
        ],
    }


def await_server(server: Service, kit: AdminKit, log_file: Path) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.process.poll() is None and time.monotonic() < deadline:
        try:
            return kit.verify_server()
        except ServerAwayError:
            time.sleep(0.5)
    raise FedccError(f"the server did not start; see {log_file}")


def run_poc(job: Path, settings: JobSettings, sites: Path, run: RunFolder) -> None:
    with ExitStack() as stack:
        stack.enter_context(use_local_sites(run, settings, find_sites(sites)))
        scratch = stack.enter_context(TemporaryDirectory(prefix="fedcc-", ignore_cleanup_errors=True))
        kits, _ = provision(_project(sites), Path(scratch))
        kit = AdminKit.read(kits / ADMIN)
        # The kits end with this command, so the checkpoints and the sites' records are kept outside them.
        (kits / SERVER / SERVER_RUNS).mkdir()
        (kits / SERVER / SERVER_RUNS / run.identity()).symlink_to(run.path)
        run.sites_path.mkdir(mode=0o700, exist_ok=True)
        get_user_record_directory().mkdir(mode=0o700, parents=True, exist_ok=True)

        log.info("Starting a server on %s:%d, and %s", kit.host, kit.port, ", ".join(kit.sites))
        server_log = run.sites_path / "flare.log"
        server = Service(kits / SERVER, server_log)
        stack.callback(server.kill)
        await_server(server, kit, server_log)
        for name in kit.sites:
            (records := run.sites_path / name).mkdir(mode=0o700, exist_ok=True)
            if not (link := records / RECORD_DIRECTORY).exists(follow_symlinks=False):
                link.symlink_to(get_user_record_directory())
            (kits / name / KIT_RECORDS).symlink_to(records)
            stack.callback(Service(kits / name, records / "flare.log").kill)

        admin = stack.enter_context(closing(Admin(kit, PATIENCE_SECONDS)))
        try:
            Submission(admin, job, settings, run).complete(RETRIES)
        except FedccError as error:
            raise FedccError(
                f"the run did not finish: {error}\nThe logs of the server and the sites are in {run.sites_path}\n"
                f"After curing that, go on with --resume --out {run.path}"
            ) from None
