from statistics import median_low

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedcc.inference.best_frames import BestFrameSelector


def feed_selector(confidence, threshold):
    selector = BestFrameSelector([threshold])
    for index, value in enumerate(confidence):
        selector.add(index, np.array([value]))
    return selector


def select_from_stream(confidence, threshold):
    return feed_selector(confidence, threshold).select_frames()[0]


@given(st.integers(2, 60), st.integers(0, 59))
def test_one_noisy_frame_never_wins(length, index):
    confidence = np.full(length, 0.05)
    confidence[index % length] = 0.99
    assert select_from_stream(confidence, 0.3) == []


def test_steady_stretches_win_best_first_and_once_each():
    confidence = np.zeros(100)
    confidence[10:17], confidence[40], confidence[70:77] = [0.5, 0.5, 0.5, 0.6, 0.5, 0.5, 0.5], 0.99, 0.8
    confidence[73] = 0.85
    assert select_from_stream(confidence, 0.3) == [73, 13]
    assert select_from_stream(confidence, 0.7) == [73]


def test_a_dropout_is_not_chosen_for_its_neighbours_and_a_one_frame_clip_counts():
    assert select_from_stream(np.array([0.8, 0.8, 0.0, 0.8, 0.8]), 0.3) == [0]
    assert select_from_stream(np.array([0.8]), 0.3) == [0]


@given(st.integers(0, 2**32 - 1), st.floats(-0.003, 0.003), st.sampled_from([0.001, 0.02, 0.2]))
def test_a_stream_gives_the_frames_that_the_whole_clip_would(seed, slope, noise):
    random = np.random.default_rng(seed)
    confidence = (0.5 + slope * np.arange(150) + random.normal(0, noise, 150)).astype(np.float32)
    steady = [min(value, median_low(confidence[max(0, at - 2) : at + 3])) for at, value in enumerate(confidence)]
    expected = []
    for frame in sorted(range(150), key=lambda at: (-steady[at], -confidence[at])):
        if all(abs(frame - other) >= 12 for other in expected):
            expected.append(frame)
    assert select_from_stream(confidence, 0) == expected[:3]


def test_a_long_clip_retains_few_frames():
    assert len(feed_selector(np.linspace(0, 1, 1000), 0).items) < 80
