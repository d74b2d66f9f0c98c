"""The fail-closed filter on all that a site sends in reply to a task."""

from contextlib import suppress

from nvflare.apis.filter import Filter
from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable

from fedcc.federation.messages import Message
from fedcc.federation.replies import Failure
from fedcc.flare.site_context import REQUEST_PROPERTY, SiteContext
from fedcc.flare.wire import pack, unpack

AUDITED_PROPERTY = "fedcc.audited"


class ReplyFilter(Filter):
    """Sends a new message built from the declared reply, or the kind of the failure. Takes no arguments."""

    def process(self, shareable: Shareable, fl_ctx: FLContext) -> Shareable:
        context = SiteContext.of(fl_ctx)
        task, request = fl_ctx.get_prop(FLContextKey.TASK_NAME), fl_ctx.get_prop(REQUEST_PROPERTY)

        def audit(message: Message) -> None:
            # The site's policy and the job may both name this filter; the message leaves once.
            sent = fl_ctx.get_prop(FLContextKey.TASK_ID), message
            if fl_ctx.get_prop(AUDITED_PROPERTY) != sent:
                context.records.audit(fl_ctx.get_job_id(), task, request, message)
                fl_ctx.set_prop(AUDITED_PROPERTY, sent, private=True, sticky=False)

        try:
            message = unpack(shareable)
            if request is None:
                message = Message.of(Failure.model_validate_json(message.body))
            else:
                from fedcc.federation.gate import rebuild_reply  # imports torch; see the Executor

                message = rebuild_reply(task, message, request.settings, context.settings())
            audit(message)
        except Exception as error:
            message = context.failure(task, error)
            with suppress(OSError):  # with a full disk, only the news of it leaves
                audit(message)
        return pack(message)
