"""An admin's session with the server, which outlasts the server's absence for a while."""

import io
import logging
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from nvflare.fuel.flare_api.api_spec import (
    AuthorizationError,
    InternalError,
    InvalidJobDefinition,
    JobNotFound,
    JobNotRunning,
)
from nvflare.fuel.flare_api.flare_api import Session, new_secure_session

from fedcc.errors import FedccError
from fedcc.flare.deploy.kit import AdminKit, ServerAwayError
from fedcc.flare.job import STATS_GROUP

log = logging.getLogger(__name__)

COMMAND_SECONDS = 30
FIRST_CONTACT_SECONDS = 20
"""A server that has never answered is more likely a mistake than an outage."""
RETRY_SECONDS = 2
SITE_SILENCE_SECONDS = 35
"""A site sends a heartbeat every 10 s, but FLARE lists a dead one for ten minutes."""


class Admin:
    def __init__(self, kit: AdminKit, patience_seconds: float) -> None:
        self.kit, self.patience_seconds = kit, patience_seconds
        self._session: Session | None = None
        self._has_answered = False
        self._heartbeats: dict[str, tuple[float, float]] = {}
        """Each site's latest heartbeat by the server's clock, and when it was first seen by ours."""
        logging.getLogger("nvflare").addHandler(logging.NullHandler())

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            with suppress(Exception):
                session.set_timeout(RETRY_SECONDS)
                session.close()

    def _connected(self) -> Session:
        if self._session is None:
            self.kit.valid_until()
            self.kit.verify_server()
            with redirect_stdout(io.StringIO()):
                self._session = new_secure_session(
                    self.kit.user, str(self.kit.path), command_timeout=COMMAND_SECONDS, auto_login_max_tries=1
                )
        return self._session

    def _ask[T](self, command: Callable[[Session], T]) -> T:
        patience = self.patience_seconds if self._has_answered else min(self.patience_seconds, FIRST_CONTACT_SECONDS)
        deadline, told = time.monotonic() + patience, False
        while True:
            try:
                answer = command(self._connected())
            except (AuthorizationError, InvalidJobDefinition, JobNotFound) as error:
                raise FedccError(f"the server refused: {error}") from None
            except ServerAwayError as error:
                reason = str(error)
            except FedccError:
                raise
            except Exception as error:  # a lost connection or session takes many forms, with no base class
                reason = f"the server at {self.kit.host}:{self.kit.port} does not answer as it should ({error})"
            else:
                self._has_answered = True
                return answer
            self.close()
            if time.monotonic() > deadline:
                raise FedccError(reason)
            if self._has_answered and not told:
                log.warning("Lost the server; trying again for %g minutes", patience / 60)
                told = True
            time.sleep(RETRY_SECONDS)

    def _try[T](self, command: Callable[[Session], T]) -> T | None:
        """None if the server answers that it cannot do this for the job."""

        def attempt(session: Session) -> T | None:
            with suppress(InternalError, JobNotFound, JobNotRunning):
                return command(session)
            return None

        return self._ask(attempt)

    def absent_sites(self) -> list[str]:
        """A site that died without a word counts once it has been watched for a while."""
        now, present = time.monotonic(), set()
        for site in self._ask(Session.get_system_info).client_info:
            beat, seen = self._heartbeats.get(site.name, (None, now))
            if beat != site.last_connect_time:
                self._heartbeats[site.name], seen = (site.last_connect_time, now), now
            if now - seen < SITE_SILENCE_SECONDS:
                present.add(site.name)
        return [site for site in self.kit.sites if site not in present]

    def submit(self, job: Path) -> str:
        token = uuid4().hex  # so that a request that is sent again makes no second job
        return self._ask(lambda session: session.submit_job(str(job), token))

    def latest_job(self, name_suffix: str) -> str | None:
        jobs = self._ask(lambda session: session.list_jobs(reverse=True))
        return next((job["job_id"] for job in jobs if job["job_name"].endswith(name_suffix)), None)

    def meta(self, job_id: str) -> dict[str, Any]:
        return self._ask(lambda session: session.get_job_meta(job_id))

    def log_lines(self, job_id: str) -> list[str] | None:
        """What the workflow has said so far, or None if it does not answer."""
        stats = self._try(lambda session: session.show_stats(job_id, "server")) or {}
        return stats.get("server", {}).get(STATS_GROUP, {}).get("log")

    def abort(self, job_id: str) -> None:
        self._try(lambda session: session.abort_job(job_id))

    def download(self, job_id: str, folder: Path) -> Path | None:
        """The job's folder on the server, as a folder within `folder`, unless the server could not keep it."""
        location = self._try(lambda session: session.download_job_result(job_id, str(folder)))
        return Path(location, "workspace") if location else None
