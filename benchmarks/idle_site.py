"""An Executor that loads no torch and learns nothing: what is left of a task's time is FLARE's own."""

from nvflare.apis.executor import Executor
from nvflare.apis.shareable import Shareable

from fedcc.federation.messages import Message, tally_to_wire
from fedcc.federation.replies import CheckReply, TrainReply
from fedcc.flare.wire import pack, unpack
from fedcc.training.metrics import Tally


class IdleExecutor(Executor):
    def execute(self, task_name: str, shareable: Shareable, *_: object) -> Shareable:
        if task_name == "check":
            counts = dict.fromkeys(("train_frames", "val_frames", "test_frames", "val_boxes"), 1)
            return pack(Message.of(CheckReply(backbone_sha256="0" * 64, phantom=True, masked=False, **counts)))
        reply = TrainReply(
            frames=1, patients=1, class_patients=[1], loss=0, seconds=0, val=tally_to_wire(Tally.empty(1), [2])
        )
        return pack(Message.of(reply, unpack(shareable).read_tensors()))
