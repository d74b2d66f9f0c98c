"""Attention for CPUs in bf16, where torch's fused kernel reaches a fraction of the matrix product's rate."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

MAX_TILE_SCORES = 2**21
"""The most attention scores in one tile. Larger tensors miss the cache, and the allocator maps new pages for them."""


def _iter_tiles(queries: torch.Tensor) -> Iterator[tuple[slice, slice]]:
    """The heads and the rows of each tile."""
    head_count, token_count, _ = queries.shape
    row_step = max(1, MAX_TILE_SCORES // token_count)
    head_step = max(1, row_step // token_count)
    for head, row in product(range(0, head_count, head_step), range(0, token_count, row_step)):
        yield slice(head, head + head_step), slice(row, row + row_step)


class TiledAttention(torch.autograd.Function):
    """softmax(queries @ keys.mT) @ values, of (heads, tokens, channels). The backward pass recomputes tiles."""

    @staticmethod
    def forward(context: Any, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(queries, keys, values)
        output = torch.empty_like(queries)
        for heads, rows in _iter_tiles(queries):
            output[heads, rows] = (queries[heads, rows] @ keys[heads].mT).softmax(-1) @ values[heads]
        return output

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, ...]:
        (queries, keys, values), gradient = context.saved_tensors, gradients[0].contiguous()
        query_gradient, key_gradient, value_gradient = map(torch.zeros_like, context.saved_tensors)
        for tile in _iter_tiles(queries):
            heads = tile[0]
            weights = (queries[tile] @ keys[heads].mT).softmax(-1)
            scores = torch._softmax_backward_data(gradient[tile] @ values[heads].mT, weights, -1, weights.dtype)
            query_gradient[tile] = scores @ keys[heads]
            key_gradient[heads] += (queries[tile].mT @ scores).mT
            value_gradient[heads] += (gradient[tile].mT @ weights).mT
        return query_gradient, key_gradient, value_gradient


class _TiledAttentionMode(TorchFunctionMode):
    """timm's layers call torch's function directly. A call with a mask, dropout or scale stays torch's."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_attention = function is functional.scaled_dot_product_attention
        if not is_attention or any(torch.is_tensor(option) or option for option in (*args[3:], *kwargs.values())):
            return function(*args, **kwargs)
        queries, keys, values = (tensor.bfloat16().flatten(0, 1).contiguous() for tensor in args[:3])
        return TiledAttention.apply(queries * queries.shape[-1] ** -0.5, keys, values).view_as(args[0])


def select_attention_kernel(frames: torch.Tensor) -> AbstractContextManager[Any]:
    """Within this context, attention is tiled if `frames` are on a CPU under autocast.

    Tiles round the scores to bf16. Pretraining keeps torch's kernel, since its KoLeo loss is sensitive to that.
    """
    return _TiledAttentionMode() if frames.is_cpu and torch.is_autocast_enabled("cpu") else nullcontext()
