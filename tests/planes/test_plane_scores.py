import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import tiny_settings

from fedcc.errors import FedccError
from fedcc.federation.messages import Message, read_reply, tally_to_wire
from fedcc.federation.replies import ScoreReply
from fedcc.federation.selection import best_round, split_scores
from fedcc.training.confusion import Confusion
from fedcc.training.metrics import Tally
from fedcc.training.plane_loss import plane_loss


def confusion(*matrices):
    return Confusion(np.stack(matrices, 1))


def test_scores_by_hand():
    counts = confusion([[6, 2, 0], [1, 1, 0], [0, 0, 0]])
    assert counts.details()["class_f1"] == [pytest.approx(12 / 15), pytest.approx(2 / 5), None]
    assert counts.scores().model_dump() == pytest.approx({"weighted_f1": 0.72, "macro_f1": 0.6, "accuracy": 0.7})


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 2)), min_size=1))
def test_the_pooled_score_is_that_of_all_frames_together(frames):
    sites = {}
    for site, true, said in frames:
        sites.setdefault(str(site), confusion(np.zeros((3, 3), int))).counts[true, 0, said] += 1
    expected = 0
    for kind in {true for _, true, _ in frames}:
        labelled, named = (sum(frame[column] == kind for frame in frames) for column in (1, 2))
        if right := sum(frame[1:] == (kind, kind) for frame in frames):
            expected += labelled / len(frames) * 2 / (labelled / right + named / right)
    assert split_scores(sites, "abc").pooled.weighted_f1 == pytest.approx(expected)


def test_the_round_and_the_probe_with_the_best_accuracy_win():
    poor, fair, good = ([[right, 9 - right], [0, 9]] for right in (1, 5, 8))
    rounds = {1: {"a": confusion(poor, good, fair)}, 2: {"a": confusion(fair, fair, fair)}}
    assert (best_round(rounds), split_scores(rounds[1], "ab").probe) == (1, 1)


def test_the_losses_by_hand():
    logits = torch.tensor([0.2, 0.7, 0.1]).log().expand(2, 5, 3)
    names = ("cross_entropy", "focal_1", "focal_2", "focal_3", "label_smoothing")
    expected = [-sum((1 - p) ** gamma * math.log(p) for p in (0.2, 0.7)) for gamma in range(4)]
    expected.append(
        float(
            torch.nn.functional.cross_entropy(logits[:, 0], torch.tensor([0, 1]), reduction="sum", label_smoothing=0.1)
        )
    )
    assert plane_loss(logits, torch.tensor([0, 1]), names).tolist() == pytest.approx(expected, rel=1e-5)


def test_a_certain_answer_has_a_finite_gradient():
    logits = torch.tensor([[[99.0, 0.0]] * 2], requires_grad=True)
    plane_loss(logits, torch.tensor([0]), ("cross_entropy", "focal_1")).sum().backward()
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize(
    "counts", [Tally.empty(3), Confusion(np.ones((3, 2, 3), int)), Confusion(np.ones((3, 1, 99), int))]
)
def test_nothing_but_the_jobs_own_matrix_can_be_sent(counts):
    settings = tiny_settings(task="planes")
    read_reply(
        "validate", Message.of(ScoreReply(tally=tally_to_wire(Confusion(np.ones((3, 1, 3), int)), [2] * 3))), settings
    )
    with pytest.raises(FedccError, match="one tally for each class"):
        read_reply("validate", Message.of(ScoreReply(tally=tally_to_wire(counts, [2] * 3))), settings)
