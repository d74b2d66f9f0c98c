"""Asking the sites: which answers count, and whether there are enough of them."""

import logging
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.messages import Message, Request, read_reply
from fedcc.federation.replies import Failure, Reply, TrainReply
from fedcc.federation.run_folder import Mode
from fedcc.models.tensors import Tensors

log = logging.getLogger(__name__)

Transport = Callable[[str, Message], Generator[tuple[str, Message | str]]]
"""Sends a task to all sites. Yields each site's name once, with its reply or with why there is none."""
UpdateCheck = Callable[[str, TrainReply, Tensors], str | None]
"""Given a site's name, its reply and its update, returns what is wrong with the update."""

FAILURES: Mapping[ErrorKind, str] = {
    ErrorKind.SETTINGS: "has a mistake in its site.yaml; run `fedcc preflight` there",
    ErrorKind.DATA: "cannot use its data; run `fedcc check` there",
    ErrorKind.CLASSES: (
        "lacks one of the job's `classes`; change that setting, or in its site.yaml map the name or list it under "
        "`unlabelled_classes`"
    ),
    ErrorKind.CHANGED: "has other frames, labels, splits or overlay than when the run began; restore them",
    ErrorKind.TRAINED: "has test patients on whom this model was trained; restore the split that the model's run had",
    ErrorKind.BACKBONE: "lacks the run's backbone weights; run `fedcc preflight` there",
    ErrorKind.VERSION: "runs another version of FedCC than the server; install the same one",
    ErrorKind.PHANTOM: "has phantom data that its policy forbids, or would mix phantom and real data; give it `data`",
    ErrorKind.TENSORS: "does not let this job's kinds of tensors leave; it must add them to `share.tensors`",
    ErrorKind.PATIENTS: (
        "has fewer training patients, in all or of one class, than its `share.min_patients`; it may list such a class "
        "under `unlabelled_classes`"
    ),
    ErrorKind.SIZE: "does not let replies this large leave; it must raise `share.max_reply_mb`",
    ErrorKind.REPLY: "held back a reply that was not as declared; its errors.log says why",
    ErrorKind.DIVERGED: "diverged; lower `learning_rate`",
    ErrorKind.MEMORY: "ran out of memory; lower `micro_batch`",
    ErrorKind.DISK: "cannot write to its disk; free some space there",
    ErrorKind.INTERNAL: "failed unexpectedly; its errors.log says why",
}


class RunError(FedccError):
    """The run cannot go on. If `transient`, a new attempt may get further with nothing changed."""

    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


@dataclass(frozen=True)
class Answer[R: Reply]:
    reply: R
    tensors: Tensors
    bytes_up: int
    bytes_down: int


@dataclass(frozen=True)
class Exchange:
    transport: Transport
    sites: Sequence[str]
    on_wire: bool = True
    """False if the sites are in this process, so that no bytes are counted."""

    @property
    def mode(self) -> Mode:
        return "federated" if self.on_wire else "pooled"

    def describe(self) -> dict[str, Any]:
        """For `metrics.json`."""
        return {"mode": self.mode, "members": sorted(self.sites)}

    def ask[R: Reply](
        self, task: str, kind: type[R], request: Request, tensors: Tensors, find_update_fault: UpdateCheck | None = None
    ) -> dict[str, Answer[R]]:
        """The valid answers by site, in the order of the names. Raises once the quorum is out of reach."""
        quorum = request.settings.quorum or len(self.sites)
        sent = Message.of(request, tensors)
        answers: dict[str, Answer[R]] = {}
        absent: list[str] = []
        faulty: list[str] = []
        with closing(self.transport(task, sent)) as outcomes:
            for site, outcome in outcomes:
                if isinstance(outcome, str):
                    absent.append(f"{site} {outcome}")
                else:
                    try:
                        reply, update = _accept(site, task, outcome, request, find_update_fault)
                        assert isinstance(reply, kind)
                        sizes = (outcome.size, sent.size) if self.on_wire else (0, 0)
                        answers[site] = Answer(reply, update, *sizes)
                    except FedccError as error:
                        faulty.append(f"{site} {error}")
                # A check is heard out, so that one attempt names every site with a mistake.
                if task != "check" and len(self.sites) - len(absent) - len(faulty) < quorum:
                    break
        step = f"round {request.round}" if task == "train" else f"the {task} task"
        reasons = ". ".join(sorted(faulty + absent))
        if len(answers) < quorum or (task == "check" and faulty):
            message = f"{step} needs {quorum} of {len(self.sites)} sites. {reasons}"
            raise RunError(message, transient=bool(absent) and not (task == "check" and faulty))
        if reasons:
            log.warning("%s goes on with %d of %d sites. %s", step, len(answers), len(self.sites), reasons)
        return dict(sorted(answers.items()))


def agree_on_phantom(phantom: Mapping[str, bool]) -> bool:
    if len(set(phantom.values())) > 1:
        names = ", ".join(site for site in phantom if phantom[site])
        raise RunError(f"phantom and real sites cannot share a run. Give `data` to {names}, or leave them out")
    return all(phantom.values())


def _accept(
    site: str, task: str, message: Message, request: Request, find_update_fault: UpdateCheck | None
) -> tuple[Reply, Tensors]:
    try:
        reply, update = read_reply(task, message, request.settings)
    except FedccError:
        raise FedccError("sent a reply that is not the declared one") from None
    if isinstance(reply, Failure):
        raise FedccError(f"[{reply.failure}] {FAILURES[reply.failure]}")
    if isinstance(reply, TrainReply):
        assert find_update_fault is not None
        if fault := find_update_fault(site, reply, update):
            raise FedccError(f"sent an update that {fault}")
        if reply.val is None and request.round > 1:
            raise FedccError("did not validate the model")
    return reply, update
