"""An Executor for the simulator's tests. The site named `faulty` has one fault in each round."""

import json
import os
import signal
import time

import numpy as np
import torch

from fedcc.federation.messages import Message, read_request
from fedcc.federation.turn import Turn
from fedcc.flare.executor import SiteExecutor
from fedcc.flare.wire import pack, unpack

FAULTS = json.loads(os.environ["FAULTS"])
train = Turn.train


def train_or_run_out_of_memory(turn, examples):
    if turn.site == "faulty" and FAULTS.get(str(turn.round)) == "memory":
        torch.empty(2**60, dtype=torch.uint8)
    return train(turn, examples)


Turn.train = train_or_run_out_of_memory


class FaultyExecutor(SiteExecutor):
    def execute(self, task_name, shareable, fl_ctx, abort_signal):
        request = read_request(unpack(shareable))
        chosen = fl_ctx.get_identity_name() == "faulty" and task_name == "train"
        fault = FAULTS.get(str(request.round)) if chosen else None
        if fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "slow":
            time.sleep(60 * request.settings.round_timeout_minutes + 2)
        reply = super().execute(task_name, shareable, fl_ctx, abort_signal)
        if fault not in ("nan", "shape"):
            return reply
        body, tensors = unpack(reply).body, unpack(reply).read_tensors()
        tensors["head.members.0.sides.2.bias"] = np.full(64, np.nan, np.float32) if fault == "nan" else np.float32([0])
        return pack(Message(body, Message.of(request, tensors).tensors))
