"""Each loss against plain loops over plain numbers."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedcc.errors import FedccError
from fedcc.pretrain.collapse import watch
from fedcc.pretrain.distiller import StepReport
from fedcc.pretrain.losses import Losses, Objective, balanced, gram_loss
from fedcc.pretrain.views import hidden_patches


def logits(*shape):
    return 0.1 * torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def cross_entropy(teacher, student):
    taught, said = (
        [math.exp(value / heat) for value in row.tolist()] for row, heat in ((teacher, 0.07), (student, 0.1))
    )
    return -sum(t / sum(taught) * math.log(s / sum(said)) for t, s in zip(taught, said, strict=True))


def test_dino_pairs_each_teacher_view_with_every_other_view():
    teacher, student, objective = logits(3, 2, 16), logits(3, 5, 16), Objective(16)
    terms = [
        cross_entropy(teacher[f, t], student[f, s]) for f in range(3) for t in range(2) for s in range(5) if s != t
    ]
    for _ in range(2):  # a call leaves no state behind
        assert float(objective.dino(teacher, student, 0.07)) == pytest.approx(np.mean(terms), rel=1e-5)


def test_ibot_weighs_views_alike_however_many_patches_they_hide():
    hidden = torch.tensor([[[1, 1], [0, 1]], [[0, 0], [0, 0]], [[0, 0], [1, 0]]], dtype=bool)
    teacher, student, objective = logits(4, 16), logits(4, 17)[:, :16], Objective(16)
    terms = list(map(cross_entropy, teacher, student, strict=False))
    for _ in range(2):
        found = objective.ibot(teacher, student, hidden, 0.07)
        assert float(found) == pytest.approx((np.mean(terms[:3]) + 0 + terms[3]) / 3, rel=1e-5)


def test_koleo_is_the_log_distance_to_the_nearest_other_frame():
    angles = torch.tensor([0.0, 60, 180]).deg2rad()
    summaries = (7 * torch.stack([angles.cos(), angles.sin()], 1))[:, None].expand(3, 2, 2)
    assert float(Objective(16).koleo(summaries)) == pytest.approx(-math.log(1 * 1 * math.sqrt(3)) / 3, rel=1e-4)


def test_gram_compares_cosines_and_averages_a_larger_anchor_down():
    apart, alike = torch.tensor([[[[2.0, 0]], [[0, 3]]]]), torch.tensor([[[[1.0, 1]], [[0, 1]]]])
    assert float(gram_loss(apart, alike)) == pytest.approx(2 * 0.5 / 4)
    assert float(gram_loss(apart, alike.repeat_interleave(2, 2).repeat_interleave(2, 3))) == pytest.approx(0.25)
    assert float(gram_loss(apart, 5 * apart.flip(1))) == 0


def test_sinkhorn_knopp_takes_away_a_prototype_that_all_tokens_favour():
    teacher = logits(6, 4) + torch.tensor([0.9, 0, 0, 0])
    expected = np.exp(teacher.double().numpy() / 0.07)
    for _ in range(3):
        expected /= expected.sum(0)
        expected /= expected.sum(1, keepdims=True)
    shares = (balanced(teacher, 0.07) / 0.07).softmax(1)
    np.testing.assert_allclose(shares, expected, atol=1e-5)
    assert shares.mean(0).tolist() == pytest.approx([0.25] * 4, abs=0.05)


def test_the_total():
    assert Losses(1, 10, 1000, 1000).total == 1 + 10 + 100 + 2000


@given(st.integers(4, 32), st.integers(0, 2**32 - 1))
def test_a_tenth_to_a_half_of_the_patches_are_hidden(side, seed):
    assert 0.1 * side**2 - 1 <= hidden_patches(side, np.random.default_rng(seed)).sum() <= 0.5 * side**2 + 1


def test_a_collapse_stops_the_run_though_the_loss_falls():
    healthy, collapsed = [StepReport(9, 0, 0, 0, 0, 0.3, 1)] * 10, [StepReport(1, 0, 0, 0, 0, 0.01, 1)] * 10
    watch(healthy + collapsed[:3])
    with pytest.raises(FedccError, match=r"collapse at step 20.*0\.300 to 0\.010"):
        watch(healthy + collapsed)
    with pytest.raises(FedccError, match="no longer finite"):
        watch([healthy[0]._replace(loss=math.nan)])
