"""Where the server keeps its jobs, and how it ends those that FLARE would leave open."""

from pathlib import Path

from nvflare.apis.event_type import EventType
from nvflare.apis.fl_component import FLComponent
from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.job_def_manager import SimpleJobDefManager
from nvflare.app_common.storages.filesystem_storage import FilesystemStorage

SITE_FAREWELL_SECONDS = 30


class KitJobManager(SimpleJobDefManager):
    """`uri_root` may be relative to the kit, in which the server runs. FLARE's own class needs an absolute path."""

    def __init__(self, uri_root: str) -> None:
        super().__init__(str(Path(uri_root).resolve()))


class KitStorage(FilesystemStorage):
    """The same for `root_dir`."""

    def __init__(self, root_dir: str) -> None:
        super().__init__(str(Path(root_dir).resolve()))


class JobCloser(FLComponent):
    """Left alone, FLARE shows a job as RUNNING for ever after a restart, and for 15 minutes if a site was lost."""

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        if event_type == EventType.SYSTEM_START:
            runner = fl_ctx.get_engine().job_runner
            runner.update_unfinished_jobs(fl_ctx)
            runner.client_outcome_wait_timeout = SITE_FAREWELL_SECONDS
