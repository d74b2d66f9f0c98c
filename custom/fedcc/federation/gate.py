"""The site's last word on a reply. It is rebuilt from its declaration and held to the site's policy, or it stays."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

import numpy as np
import torch

from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.disclosure import get_min_interval_patients
from fedcc.federation.messages import Message, get_tallies, read_reply, tally_from_wire, tally_to_wire
from fedcc.federation.replies import MIN_SCORED_PATIENTS, FinalReply, Reply, TrainReply
from fedcc.models.factory import create_network
from fedcc.models.tensors import Shapes, tensor_fault, tensor_kind
from fedcc.settings.job import JobSettings
from fedcc.settings.policy import SharePolicy
from fedcc.settings.site import SiteSettings


def _permit_size(size: int, policy: SharePolicy) -> None:
    if size > policy.max_reply_mb * 1e6:
        message = f"a reply of {size / 1e6:.1f} MB is more than `share.max_reply_mb` in site.yaml allows"
        raise FedccError(message, ErrorKind.SIZE)


@lru_cache(maxsize=4)
def _shapes(settings_json: str) -> Shapes:
    settings = JobSettings.model_validate_json(settings_json)
    # On the meta device a model of any size takes no memory. YOLO26 has a fixed size, and runs itself when it is built.
    with torch.device("cpu" if settings.record.family == "yolo" else "meta"):
        return create_network(settings, None).shared_shapes()


def get_shared_shapes(settings: JobSettings) -> Shapes:
    """The names and shapes of this job's tensors, from a model built here."""
    return _shapes(settings.model_dump_json())


def permit_update(
    settings: JobSettings, patient_count: int, class_patient_counts: Sequence[int | None], policy: SharePolicy
) -> Shapes:
    """The names and shapes of this job's update, if the policy lets such an update leave."""
    shapes = get_shared_shapes(settings)
    if needed := {tensor_kind(name) for name in shapes} - set(policy.tensors):
        message = f"the job shares {' and '.join(sorted(needed))} tensors; `share.tensors` in site.yaml lacks them"
        raise FedccError(message, ErrorKind.TENSORS)
    if patient_count < policy.min_patients:
        message = f"{patient_count} training patients are fewer than `share.min_patients` in site.yaml asks for"
        raise FedccError(message, ErrorKind.PATIENTS)
    for name, count in zip(settings.classes, class_patient_counts, strict=True):
        if count is not None and count < policy.min_patients:
            raise FedccError(
                f"{count} training patients have {name}, but `share.min_patients` in site.yaml is {policy.min_patients}"
                "; label more, or list the class under `unlabelled_classes`",
                ErrorKind.PATIENTS,
            )
    _permit_size(4 * sum(map(prod, shapes.values())), policy)
    return shapes


def _permit_scores(reply: Reply, site: SiteSettings) -> None:
    if (tallies := get_tallies(reply)) is None:
        return
    counts = tally_from_wire(tallies)
    patient_counts = np.array([tally.patients or 0 for tally in tallies])
    released = [count if count >= MIN_SCORED_PATIENTS else 0 for count in patient_counts.tolist()]
    if tallies != tally_to_wire(counts, released):
        raise FedccError(f"a class's scores rest on fewer than {MIN_SCORED_PATIENTS} patients", ErrorKind.REPLY)
    if isinstance(reply, FinalReply) and reply.intervals:
        scored = patient_counts[counts.truths > 0]
        if not len(scored) or scored.min() < get_min_interval_patients(site):
            raise FedccError("an interval rests on fewer patients than `share.min_patients`", ErrorKind.REPLY)


def rebuild_reply(task: str, message: Message, settings: JobSettings, site: SiteSettings) -> Message:
    reply, tensors = read_reply(task, message, settings)
    if isinstance(reply, TrainReply):
        shapes = permit_update(settings, reply.patients, reply.class_patients, site.share)
        if fault := tensor_fault(tensors, shapes):
            raise FedccError(f"the update {fault}", ErrorKind.REPLY)
    _permit_scores(reply, site)
    rebuilt = Message.of(reply, tensors)
    _permit_size(rebuilt.size, site.share)
    return rebuilt
