"""What a site refuses, whoever asks.

FLARE applies `authorization.json` to the role that the server names, skips it for `configure_job_log`, and grants
everything to the role `super`. These two components of a site's `resources.json` depend on no role.
"""

from pathlib import Path
from typing import Any

from nvflare.apis.app_validation import AppValidator
from nvflare.apis.event_type import EventType
from nvflare.apis.fl_component import FLComponent
from nvflare.apis.fl_context import FLContext
from nvflare.lighter.tool_consts import NVFLARE_SIG_FILE, NVFLARE_SUBMITTER_CRT_FILE
from nvflare.private.admin_defs import Message, error_reply
from nvflare.private.defs import TrainingTopic
from nvflare.private.fed.client.admin import RequestProcessor
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

from fedcc.data.training_record import KIT_RECORDS
from fedcc.federation.site_records import SiteRecords

JOB_FILES = {"config/config_fed_client.json"}
ANSWERED_TOPICS = {
    TrainingTopic.CHECK_RESOURCE,
    TrainingTopic.CANCEL_RESOURCE,
    TrainingTopic.DEPLOY,
    TrainingTopic.START_JOB,
    TrainingTopic.NOTIFY_JOB_STATUS,
    TrainingTopic.CHECK_STATUS,
    TrainingTopic.ABORT,
    TrainingTopic.DELETE_RUN,
    TrainingTopic.RESTART,
    TrainingTopic.SHUTDOWN,
}


class ConfigurationOnly(AppValidator):
    """A job brings a site one JSON file, and its signature."""

    def validate(self, app_folder: str) -> tuple[str, dict[str, Any]]:
        for path in sorted(Path(app_folder).rglob("*")):
            name = path.relative_to(app_folder).as_posix()
            signature = path.name in (NVFLARE_SIG_FILE, NVFLARE_SUBMITTER_CRT_FILE)
            if name == "custom" or not (path.is_dir() or signature or name in JOB_FILES):
                return f"BYOC not permitted: this site takes no code or files from a job; remove site/{name}", {}
        return "", {}


class FeatureCleaner(FLComponent):
    """Deletes the site's cached frames whenever no job runs, however the last one ended."""

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        if (
            event_type in (EventType.SYSTEM_START, EventType.JOB_COMPLETED)
            and not fl_ctx.get_engine().get_all_job_ids()
        ):
            SiteRecords(Path(fl_ctx.get_engine().args.workspace, KIT_RECORDS)).drop_features()


class CommandGuard(RequestProcessor, FeatureCleaner):
    """Answers, in place of FLARE's handlers, every request that is not needed to run a job.

    It is also the `FeatureCleaner`, because it is the only FedCC component that kits of 0.3.0 list.
    """

    def __init__(self) -> None:
        FeatureCleaner.__init__(self)
        processors = ClientRequestProcessors.request_processors
        refused = [processor for processor in processors if not set(processor.get_topics()) <= ANSWERED_TOPICS]
        self._topics = [topic for processor in refused for topic in processor.get_topics()]
        for processor in refused:
            processors.remove(processor)

    def get_topics(self) -> list[str]:
        return self._topics

    def process(self, req: Message, app_ctx: object) -> Message:
        return error_reply(f"not authorized: this site does not answer {req.topic}")
