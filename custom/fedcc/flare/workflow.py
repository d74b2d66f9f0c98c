"""The server's workflow: FLARE carries the tasks, and `federation.coordinator` decides what they are."""

import json
import logging
import shutil
import time
from collections.abc import Generator, Mapping
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import psutil
from nvflare.apis.controller_spec import ClientTask, Task
from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from nvflare.app_common.workflows.scatter_and_gather import ScatterAndGather
from nvflare.widgets.info_collector import InfoCollector

from fedcc.atomic import write_atomically
from fedcc.errors import FedccError
from fedcc.federation.exchange import Exchange, RunError
from fedcc.federation.job_folder import MODEL_FILE, read_server_app_settings
from fedcc.federation.local_sites import verify_local_sites
from fedcc.federation.messages import Message
from fedcc.federation.run_folder import RunFolder
from fedcc.flare.job import DOWNLOADED_LOG, DOWNLOADED_RUN, LAUNCH_FILE, SERVER_RUNS, STATS_GROUP, Launch
from fedcc.flare.liveness import ListeningCommunicator, WorkerWatch
from fedcc.flare.simulation import launch_directory
from fedcc.flare.site_context import find_simulated_records, find_simulated_sites
from fedcc.flare.wire import pack, unpack

log = logging.getLogger(__name__)

SIMULATED_JOB_ID = "simulate_job"
POLL_SECONDS = 0.5


class FedccWorkflow(ScatterAndGather):
    """Scatter and gather, with its own control flow.

    The stock one counts no quorum of valid updates, never validates the last average and cannot resume.
    """

    def __init__(self) -> None:
        super().__init__(task_check_period=0.05)
        self._log_file: Path | None = None
        self._workers: WorkerWatch | None = None

    def set_communicator(self, communicator: Any) -> None:
        super().set_communicator(communicator)  # FLARE's own stays among the event handlers, and needs its controller
        super().set_communicator(ListeningCommunicator())

    def start_controller(self, fl_ctx: FLContext) -> None:
        """There is no aggregator, persistor or generator component to look up."""

    def control_flow(self, abort_signal: Signal, fl_ctx: FLContext) -> None:
        self._abort_signal, self._fl_ctx = abort_signal, fl_ctx
        try:
            self._coordinate(fl_ctx)
        except Exception as error:
            # Without a panic FLARE ends as a success, even if every site has died.
            log.error("The run did not finish: %s", error, exc_info=not isinstance(error, FedccError))
            self.system_panic(f"FedCC: {error}", fl_ctx)

    def _coordinate(self, fl_ctx: FLContext) -> None:
        from fedcc.federation.coordinator import coordinate  # imports torch, which must not delay the job's start

        workspace, job_id = fl_ctx.get_engine().get_workspace(), fl_ctx.get_job_id()
        root, app = Path(workspace.get_root_dir()).resolve(), Path(workspace.get_app_dir(job_id))
        meta = json.loads(Path(workspace.get_job_meta_path(job_id)).read_bytes())
        self._sites: list[str] = meta["deploy_map"]["site"]
        self._settings = read_server_app_settings(app)
        launch_file = app / LAUNCH_FILE
        self._launch = Launch.model_validate_json(launch_file.read_bytes()) if launch_file.exists() else Launch()

        def carry_out(run: RunFolder, local_sites: Mapping[str, Path] | None = None) -> None:
            for file in (run.model_file, run.model_name_file) if self._settings.task == "evaluation" else ():
                if (source := app / MODEL_FILE.with_name(file.name)).exists() and not file.exists():
                    write_atomically(file, source.read_bytes())
            if local_sites:
                verify_local_sites(run, self._settings, local_sites)
            coordinate(run.identity(), self._settings, run, Exchange(self._scatter_and_gather, self._sites))

        if job_id == SIMULATED_JOB_ID:
            self._workers = WorkerWatch(persistent=fl_ctx.get_prop(FLContextKey.ARGS).threads >= len(self._sites))
            out = self._launch.out
            run = RunFolder(out) if out else RunFolder.create(meta["name"], launch_directory(root.parent))
            log.info("Run folder: %s", run.path)
            # `fedcc simulate` has verified the sites. FLARE's own command leaves that to the workflow.
            sites = None if out else find_simulated_sites(fl_ctx, root.parent)
            try:
                carry_out(run, {name: sites / name for name in self._sites} if sites else None)
            finally:
                for name in self._sites:
                    find_simulated_records(name, root.parent).drop_features()
            return
        run_id, job_folder = self._launch.run_id or job_id, Path(workspace.get_run_dir(job_id))
        run = RunFolder(root / SERVER_RUNS / run_id)
        run.adopt(run_id)
        # This process serves one job, so the handler stays.
        logging.getLogger("fedcc.federation").addHandler(logging.FileHandler(job_folder / DOWNLOADED_LOG, "a", "utf-8"))
        self._log_file = job_folder / DOWNLOADED_LOG
        try:
            carry_out(run)
        finally:
            # Whole or absent: half a copy could say that it is finished and lack its model.
            partial = shutil.copytree(run.path, job_folder / "partial", ignore=shutil.ignore_patterns(".*"))
            Path(partial).rename(job_folder / DOWNLOADED_RUN)

    def _scatter_and_gather(self, name: str, message: Message) -> Generator[tuple[str, Message | str]]:
        connected = {client.name for client in self._engine.get_clients()}
        waiting = {site for site in self._sites if site in connected}
        yield from ((site, "is not connected") for site in self._sites if site not in connected)
        if not waiting:
            return
        results: SimpleQueue[tuple[str, Shareable]] = SimpleQueue()

        def gather(client_task: ClientTask, fl_ctx: FLContext) -> None:
            results.put((client_task.client.name, client_task.result))
            client_task.result = None

        task = Task(name, pack(message), result_received_cb=gather)
        self.broadcast(task, self._fl_ctx, targets=sorted(waiting), min_responses=0)
        deadline = time.monotonic() + 60 * self._settings.round_timeout_minutes
        try:
            while waiting:
                # Look for the lost before the results: a site that has just answered and left is not lost.
                lost = self._lost(task, waiting, deadline)
                try:
                    site, result = results.get(timeout=POLL_SECONDS)
                except Empty:
                    waiting -= lost.keys()
                    yield from lost.items()
                else:
                    if site in waiting:
                        waiting.remove(site)
                        yield site, _outcome(result)
        finally:
            self.cancel_task(task)

    def _lost(self, task: Task, waiting: set[str], deadline: float) -> dict[str, str]:
        """The sites that will not answer, each with the reason."""
        settings, launcher = self._settings, self._launch.launcher_pid
        if self._workers:
            if launcher and not psutil.pid_exists(launcher):
                raise RunError("`fedcc simulate` was killed", transient=True)
            working = [client_task.client.name for client_task in task.client_tasks]
            lost = dict.fromkeys(self._workers.dead(working) & waiting, "died: its process was killed or crashed")
        elif self._engine.asked_to_stop:
            raise RunError("the server was stopped", transient=True)
        elif self._abort_signal.triggered:
            cause = "a site's process died, as when memory runs out, or an admin aborted it"
            raise RunError(f"FLARE stopped the job while waiting for {', '.join(sorted(waiting))}: {cause}", True)
        else:
            silent = self.communicator.silent_for(waiting, 60 * settings.silence_timeout_minutes)
            lost = dict.fromkeys(silent, "has gone silent; check its service and its network")
        if self._abort_signal.triggered or task.completion_status is not None:
            return dict.fromkeys(waiting, "had not answered when FLARE stopped the job") | lost
        if time.monotonic() > deadline:
            late = f"did not answer within {settings.round_timeout_minutes:g} minutes; raise `round_timeout_minutes`"
            return dict.fromkeys(waiting, late) | lost
        return lost

    def process_result_of_unknown_task(self, *args: object, **kwargs: object) -> None:
        """A reply that comes after its round is dropped."""

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        """Answer the admin's `show_stats` with the progress so far."""
        if event_type == InfoCollector.EVENT_TYPE_GET_STATS:
            lines = self._log_file.read_text(encoding="utf-8").splitlines() if self._log_file else []
            fl_ctx.get_prop(InfoCollector.CTX_KEY_STATS_COLLECTOR).add_info(STATS_GROUP, {"log": lines})


def _outcome(result: Shareable) -> Message | str:
    try:
        return unpack(result)
    except FedccError:
        return f"sent FLARE's return code {result.get_return_code()} in place of a reply"
