"""What travels between the server and a site: JSON, and tensors as safetensors bytes. Nothing is unpickled."""

import json
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fedcc import __version__
from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.replies import REPLIES, ClassTally, Failure, PlaneTally, Reply, ScoreReply, Tallies, TrainReply
from fedcc.models.model_file import ModelCard
from fedcc.models.tensors import Tensors
from fedcc.settings.base import Settings
from fedcc.settings.job import JobSettings
from fedcc.training.confusion import Confusion
from fedcc.training.evaluation import Counts
from fedcc.training.metrics import Tally

RunId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")]
"""Sites and the server name a folder after it, so it can hold no path."""


class Request(Settings):
    """All that a site needs for one task, beside the tensors."""

    run_id: RunId
    settings: JobSettings
    round: int = Field(default=0, ge=0)
    """The round to train, or else that of the run's model so far. 0 in a run that has trained nothing."""
    card: ModelCard | None = None
    """Of the model that is sent."""
    version: str = __version__


class Message(NamedTuple):
    body: str
    tensors: bytes

    @classmethod
    def of(cls, body: Settings, tensors: Tensors | None = None) -> Message:
        return cls(body.model_dump_json(), save(dict(tensors)) if tensors else b"")

    @property
    def size(self) -> int:
        return len(self.body.encode()) + len(self.tensors)

    def read_tensors(self) -> Tensors:
        return load(self.tensors) if self.tensors else {}


def read_request(message: Message) -> Request:
    values = json.loads(message.body)
    if (version := values.get("version")) != __version__:
        raise FedccError(f"the server runs FedCC {version} and this site {__version__}", ErrorKind.VERSION)
    return Request.parse(values, "the server's task")


def _fits(tallies: Tallies, settings: JobSettings) -> bool:
    classes = len(settings.classes)
    shapes = [[len(row) for row in one.answers] if isinstance(one, PlaneTally) else None for one in tallies]
    return shapes == [[classes] * len(settings.probes) if settings.task == "planes" else None] * classes


def get_tallies(reply: Reply) -> Tallies | None:
    return reply.val if isinstance(reply, TrainReply) else reply.tally if isinstance(reply, ScoreReply) else None


def read_reply(task: str, message: Message, settings: JobSettings) -> tuple[Reply, Tensors]:
    """The reply that is declared for `task`, or a `Failure`. Anything else is refused."""
    if task not in REPLIES:
        raise FedccError(f"no reply is declared for the task {task!r}", ErrorKind.REPLY)
    try:
        values = json.loads(message.body)
        reply = (Failure if "failure" in values else REPLIES[task]).model_validate(values)
        tensors = message.read_tensors()
    except (ValueError, TypeError, KeyError, SafetensorError) as error:
        raise FedccError(f"the reply to {task!r} is not the declared one: {error}", ErrorKind.REPLY) from None
    if tensors and not isinstance(reply, TrainReply):
        raise FedccError(f"the reply to {task!r} may hold no tensors", ErrorKind.REPLY)
    if isinstance(reply, TrainReply) and len(reply.class_patients) != len(settings.classes):
        raise FedccError(f"the reply to {task!r} does not count the patients of each class", ErrorKind.REPLY)
    if (tally := get_tallies(reply)) is not None and not _fits(tally, settings):
        raise FedccError(f"the reply to {task!r} does not have one tally for each class", ErrorKind.REPLY)
    return reply, tensors


def tally_to_wire(tally: Counts, patient_counts: Sequence[int]) -> Tallies:
    """The counts of a class whose entry in `patient_counts` is 0 are withheld."""
    if isinstance(tally, Confusion):
        rows = zip(patient_counts, tally.counts, strict=True)
        return [PlaneTally(patients=count, answers=(answers * bool(count)).tolist()) for count, answers in rows]
    columns = {"truths": tally.truths, "detections": tally.detections, "hits": tally.hits}
    return [
        ClassTally(patients=count, **{name: (column[index] * bool(count)).tolist() for name, column in columns.items()})
        for index, count in enumerate(patient_counts)
    ]


def tally_from_wire(classes: Tallies) -> Counts:
    names = type(classes[0]).model_fields.keys() - {"patients"}
    columns = {name: np.array([getattr(one, name) for one in classes]) for name in names}
    withheld = frozenset(index for index, one in enumerate(classes) if one.patients == 0)
    return Confusion(columns["answers"], withheld) if "answers" in columns else Tally(**columns, withheld=withheld)
