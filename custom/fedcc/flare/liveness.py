"""Noticing that a site is gone. Left alone, FLARE waits for a killed site for ever."""

import time
from collections.abc import Collection

from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.wf_comm_server import WFCommServer

from fedcc.flare.simulation import running_sites


class ListeningCommunicator(WFCommServer):
    """Remembers when each site was last heard. A provisioned site's job sends a heartbeat every 10 s."""

    def __init__(self) -> None:
        super().__init__()
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}

    def client_is_active(self, client_name: str, reason: str, fl_ctx: FLContext) -> None:
        self._heard[client_name] = time.monotonic()
        super().client_is_active(client_name, reason, fl_ctx)

    def silent_for(self, sites: Collection[str], seconds: float) -> set[str]:
        return {site for site in sites if time.monotonic() - self._heard.get(site, self._started) > seconds}


class WorkerWatch:
    """Simulated sites send no heartbeat, but their processes can be seen."""

    def __init__(self, persistent: bool) -> None:
        """Workers are `persistent` if there is a thread for each site; otherwise each lives for one task."""
        self._persistent = persistent
        self._seen: set[str] = set()

    def dead(self, working: Collection[str]) -> set[str]:
        """`working` are the sites that have fetched the task."""
        expected = {*working, *self._seen}
        running = running_sites()
        if self._persistent:
            self._seen |= running
        return expected - running
