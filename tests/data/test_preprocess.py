from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from fedcc.data.preprocess import Preprocess, fractions_to_pixels


def bright_box(picture, level=127):
    rows, columns = np.nonzero(picture > level)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@given(st.integers(200, 700), st.integers(200, 700), st.floats(0, 0.7), st.floats(0, 0.7), st.booleans())
def test_a_box_survives_preprocessing(height, width, left, top, square):
    box_px = [int(left * width), int(top * height), int((left + 0.25) * width), int((top + 0.15) * height)]
    frame = np.zeros((height, width), np.uint8)
    frame[box_px[1] : box_px[3], box_px[0] : box_px[2]] = 255
    seen = Preprocess(224, square, ())(frame)

    forward = fractions_to_pixels(torch.tensor(box_px) / torch.tensor([width, height] * 2), *seen.shape)
    assert forward.tolist() == pytest.approx(bright_box(seen), abs=1.01)


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([56, 392, 544]))
@example(720, 1280, 392)  # 220.5
def test_sizes_are_rounded_as_python_rounds(height, width, size):
    expected = tuple(max(1, round(Fraction(side * size, max(height, width)))) for side in (height, width))
    assert Preprocess(size, False, ()).size(height, width) == expected


def test_proportions_are_kept_unless_square():
    frame = np.zeros((661, 959), np.uint8)
    assert Preprocess(544, False, ())(frame).shape == (375, 544)
    assert Preprocess(544, True, ())(frame).shape == (544, 544)


def test_nothing_under_the_overlay_bleeds_through_the_resize():
    frame = np.zeros((101, 203), np.uint8)
    frame[:11, 182:] = 255
    assert not Preprocess(56, False, [(0.9, 0, 1, 0.1)])(frame).any()
    assert Preprocess(56, False, [(0, 0.9, 0.1, 1)])(frame).any()
