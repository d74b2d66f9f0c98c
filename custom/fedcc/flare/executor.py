"""The site's Executor: hands each task to `federation.site`."""

from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable, make_reply
from nvflare.apis.signal import Signal

from fedcc.federation.messages import read_request
from fedcc.flare.site_context import REQUEST_PROPERTY, SiteContext
from fedcc.flare.wire import pack, unpack
from fedcc.training.progress import ProgressLog


class SiteExecutor(Executor):
    """Takes no arguments: a job can give it neither a path nor a policy."""

    def execute(self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        context = SiteContext.of(fl_ctx)
        progress_log = ProgressLog(context.name)

        def progress(work: str, done: int, total: int) -> None:
            if abort_signal.triggered:
                raise InterruptedError
            progress_log(work, done, total)

        try:
            message = unpack(shareable)
            request = read_request(message)
            fl_ctx.set_prop(REQUEST_PROPERTY, request, private=True, sticky=False)
            settings = context.settings()
            # torch and its stack take seconds to import, and FLARE builds Executors that never get a task.
            from fedcc.federation.site import Site

            site = Site(context.name, settings, context.records, progress, provisioned=not context.simulated)
            return pack(site.answer(task_name, request, message.read_tensors()))
        except Exception as error:
            if abort_signal.triggered:
                return make_reply(ReturnCode.TASK_ABORTED)
            return pack(context.failure(task_name, error))
