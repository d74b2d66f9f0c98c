from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedcc.federation.aggregation import federated_average
from fedcc.federation.selection import best_round, split_scores
from fedcc.training.metrics import Tally

values = st.floats(-1e4, 1e4, width=32)


@given(st.lists(st.tuples(values, st.integers(1, 10**6)), min_size=1, max_size=10), values)
def test_the_aggregate_is_the_weighted_mean_and_keeps_what_no_site_changed(sites, same):
    updates = [{"own": np.float32([[value]]), "same": np.float32([same])} for value, _ in sites]
    average = federated_average(updates, [frames for _, frames in sites])
    exact = sum(Fraction(value) * frames for value, frames in sites) / sum(frames for _, frames in sites)
    assert average["own"].dtype == np.float32
    assert average["own"][0, 0] == pytest.approx(float(exact), rel=1e-6, abs=1e-9)
    assert average["same"][0] == np.float32(same)


def tally(found, truths):
    result = Tally.empty(1)
    result.truths[0], result.detections[0, 900], result.hits[0, :, 900] = truths, found, found
    return result


def test_mean_weighs_sites_equally_and_pooled_weighs_boxes():
    scores = split_scores({"a": tally(10, 10), "b": tally(9, 90), "empty": tally(0, 0)}, ["CC"])
    assert (scores.mean.recall, scores.pooled.recall) == pytest.approx((0.55, 0.19))
    assert scores.sites["empty"].recall is None


def test_a_round_does_not_win_because_a_hard_site_was_away():
    rounds = {1: {"easy": tally(8, 10)}, 2: {"easy": tally(9, 10), "hard": tally(1, 10)}}
    assert best_round(rounds) == 2
