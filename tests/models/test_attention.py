from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import tiny_settings
from torch.nn import functional

from fedcc.models import attention
from fedcc.models.attention import TiledAttention
from fedcc.models.vit import create_vit


@given(st.integers(1, 6), st.integers(1, 9), st.integers(1, 200))
def test_tiles_of_any_size_give_torchs_attention_and_gradients(head_count, token_count, max_tile_scores):
    generator = torch.Generator().manual_seed(0)
    *inputs, gradient = torch.randn(4, head_count, token_count, 5, generator=generator).double()
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    expected = functional.scaled_dot_product_attention(*inputs, scale=1)
    with patch.object(attention, "MAX_TILE_SCORES", max_tile_scores):
        actual = TiledAttention.apply(*inputs)
        gradients = torch.autograd.grad(actual, inputs, gradient)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, inputs, gradient))


@pytest.mark.parametrize("use_autocast", [False, True])
def test_a_transformer_tiles_its_attention_only_under_autocast(weights, use_autocast):
    backbone = create_vit(tiny_settings(blocks=2), weights)
    frames = torch.randint(256, (2, 1, 42, 56), generator=torch.Generator().manual_seed(0))
    expected = backbone(frames)[-1]
    with (
        patch.object(TiledAttention, "apply", wraps=TiledAttention.apply) as apply,
        torch.autocast("cpu", enabled=use_autocast),
    ):
        actual = backbone(frames)[-1]
    assert apply.call_count == 2 * use_autocast
    assert (actual - expected).norm() < 0.05 * expected.norm()
