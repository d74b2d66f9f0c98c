import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedcc.data.dataset import Sample
from fedcc.training.feature_augment import augment_features

spans = st.lists(st.integers(0, 10), min_size=2, max_size=2, unique=True).map(sorted)


@given(spans, spans, st.integers(0, 2**32 - 1))
def test_a_box_of_any_size_stays_whole_and_on_its_pixels_and_features(rows, columns, seed):
    features = torch.zeros(1, 10, 10)
    features[:, slice(*rows), slice(*columns)] = 1
    pixels = features.repeat_interleave(14, 1).repeat_interleave(14, 2)
    box = 14 * torch.tensor([[columns[0], rows[0], columns[1], rows[1]]]).float()
    cut = augment_features(Sample(pixels, box, torch.tensor([0]), features), 14, np.random.default_rng(seed))
    x0, y0, x1, y1 = cut.boxes_xyxy_px[0].int().tolist()
    assert cut.pixels[:, y0:y1, x0:x1].sum() == cut.pixels.sum() == pixels.sum()
    assert torch.equal(cut.pixels[:, ::14, ::14], cut.features)
    assert cut.features.shape[1:] == (max(7, rows[1] - rows[0]), max(7, columns[1] - columns[0]))


def test_background_windows_reach_every_patch():
    sample = Sample(torch.zeros(1, 14, 140), torch.zeros(0, 4), torch.zeros(0), torch.arange(10).view(1, 1, 10))
    windows = [augment_features(sample, 14, np.random.default_rng(seed)).features for seed in range(30)]
    assert set(torch.cat(windows).flatten().tolist()) == set(range(10))
