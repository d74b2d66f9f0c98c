"""A message inside FLARE's envelope."""

from nvflare.apis.shareable import Shareable

from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.messages import Message


def pack(message: Message) -> Shareable:
    return Shareable({"body": message.body, "tensors": message.tensors})


def unpack(shareable: Shareable) -> Message:
    body, tensors = shareable.get("body"), shareable.get("tensors")
    if not isinstance(body, str) or not isinstance(tensors, bytes | bytearray | memoryview):
        raise FedccError("not a FedCC message", ErrorKind.REPLY)
    return Message(body, bytes(tensors))
