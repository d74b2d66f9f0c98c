import json
import re

import numpy as np
import pytest
from pydantic import BaseModel
from safetensors.numpy import save
from tiny import PROJECT, tiny_settings

from fedcc.data.summary import SiteStatistics
from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.gate import rebuild_reply
from fedcc.federation.messages import Message, Request, tally_to_wire
from fedcc.federation.replies import REPLIES, ClassTally, Failure, FinalReply, PlaneTally, TrainReply
from fedcc.models.detector import Detector
from fedcc.settings.policy import SharePolicy
from fedcc.settings.site import SiteSettings
from fedcc.training.metrics import Intervals, Tally

SETTINGS = tiny_settings()
REPLY = TrainReply(frames=12, patients=6, class_patients=[6], loss=1.5, seconds=2, val=None)
BACKBONE = "backbone.vit.blocks.0.mlp.fc1.weight"


@pytest.fixture(scope="module")
def update():
    return Detector(SETTINGS, None).shared_tensors()


def build_site(**policy):
    return SiteSettings(data=".", overlay=[], share=SharePolicy(**policy))


def refusal(message, task="train", settings=SETTINGS, **policy):
    with pytest.raises(FedccError) as error:
        rebuild_reply(task, message, settings, build_site(**policy))
    return error.value.kind


def test_a_declared_reply_passes_without_what_was_hidden_around_it(update):
    message = Message(REPLY.model_dump_json(indent=9), save(update, {"note": "Rossi"}))
    assert rebuild_reply("train", message, SETTINGS, build_site()) == Message.of(REPLY, update)


@pytest.mark.parametrize(
    "change",
    [
        lambda tensors: tensors | {BACKBONE: np.zeros((1536, 384), np.float32)},
        lambda tensors: tensors | {"head.frame": np.zeros((56, 56), np.float32)},
        lambda tensors: tensors | {"head.members.0.scores.2.bias": np.zeros(4000, np.float32)},
        lambda tensors: tensors | {"head.members.0.scores.2.bias": np.zeros(1, np.float64)},
        lambda tensors: tensors | {"head.members.0.scores.2.bias": np.float32([np.nan])},
        lambda tensors: dict(list(tensors.items())[1:]),
    ],
)
def test_only_the_local_models_tensors_pass(update, change):
    assert refusal(Message.of(REPLY, change(update))) == ErrorKind.REPLY


@pytest.mark.parametrize("fields", [{"file": "Rossi.png"}, {"loss": "Rossi"}, {"val": []}, {"failure": "Rossi"}])
def test_no_unlisted_field_or_text_passes(update, fields):
    assert refusal(Message(json.dumps(REPLY.model_dump() | fields), save(update))) == ErrorKind.REPLY


def test_unknown_tasks_and_tensors_outside_training_are_refused(update):
    assert refusal(Message.of(REPLY, update), task="submit_model") == ErrorKind.REPLY
    assert refusal(Message.of(Failure(failure=ErrorKind.DATA), update)) == ErrorKind.REPLY


def test_the_sites_policy_binds(update):
    message = Message.of(REPLY, update)
    assert refusal(message, tensors=["head"]) == ErrorKind.TENSORS
    assert refusal(message, min_patients=7) == ErrorKind.PATIENTS
    assert refusal(message, max_reply_mb=0.05) == ErrorKind.SIZE


def test_min_patients_applies_to_each_class_of_an_update(update):
    assert refusal(Message.of(REPLY.model_copy(update={"class_patients": [4]}), update)) == ErrorKind.PATIENTS
    assert refusal(Message.of(REPLY.model_copy(update={"class_patients": []}), update)) == ErrorKind.REPLY


@pytest.mark.parametrize(("patient_count", "has_intervals"), [(None, False), (0, False), (1, False), (4, True)])
def test_the_filter_holds_back_scores_of_too_few_patients(patient_count, has_intervals):
    tally = Tally.empty(1)
    tally.truths[0] = 9
    (wire,) = tally_to_wire(tally, [5])
    intervals = Intervals(**dict.fromkeys(Intervals.model_fields, (0, 1))) if has_intervals else None
    reply = FinalReply(tally=[wire], frames=9, intervals=intervals)
    assert rebuild_reply("test", Message.of(reply), SETTINGS, build_site()) == Message.of(reply)
    too_few = reply.model_copy(update={"tally": [wire.model_copy(update={"patients": patient_count})]})
    assert refusal(Message.of(too_few), task="test") == ErrorKind.REPLY


def test_backbone_weights_leave_only_if_the_site_allows_it(weights):
    settings = tiny_settings(adaptation="full")
    message = Message.of(REPLY, Detector(settings, weights).shared_tensors())
    assert refusal(message, settings=settings) == ErrorKind.TENSORS
    passed = rebuild_reply("train", message, settings, build_site(tensors=["head", "backbone"]))
    assert BACKBONE in passed.read_tensors()


@pytest.mark.parametrize("run_id", ["../site", "/etc", "a/b", "", "a\n"])
def test_a_task_cannot_name_a_path(run_id):
    with pytest.raises(FedccError, match="run_id"):
        Request.parse({"run_id": run_id, "settings": {}}, "task")


def test_the_ethics_page_lists_exactly_the_declared_fields():
    sections = re.split(r"^### ", (PROJECT / "docs/privacy.md").read_text(), flags=re.M)[1:]
    listed = {}
    for section in sections:
        cells = re.findall(r"^\| (`.*?) \|", section.split("\n## ")[0], flags=re.M)
        for name in re.findall(r"`(\w+)`", section.splitlines()[0]):
            listed[name] = set(re.findall(r"`(\w+)`", " ".join(cells)))
    declared: dict[str, type[BaseModel]] = {**REPLIES, "failure": Failure, "tally": ClassTally, "planes": PlaneTally}
    expected = {name: set(reply.model_fields) for name, reply in declared.items()}
    expected["statistics"] = expected["statistics"] - {"statistics"} | set(SiteStatistics.model_fields)
    assert listed == expected
