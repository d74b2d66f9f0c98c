"""Named tensors as NumPy arrays: the form in which weights are sent, averaged and stored."""

import hashlib
from collections.abc import Mapping

import numpy as np

from fedcc.settings.policy import TensorKind

Tensors = Mapping[str, np.ndarray]
Shapes = Mapping[str, tuple[int, ...]]


def tensor_kind(name: str) -> TensorKind:
    """A CNN's BatchNorm offsets and statistics count as `lora`: like the adapters, they hold no pretrained value."""
    if name.startswith("head."):
        return "head"
    statistic = name.startswith("backbone.") and name.endswith((".running_mean", ".running_var"))
    return "lora" if statistic or ".lora_" in name else "backbone"


def tensor_fault(tensors: Tensors, expected: Shapes) -> str | None:
    """Why `tensors` are not exactly the expected finite float32 ones, or None if they are."""
    if missing := expected.keys() - tensors.keys():
        return f"lacks tensor {min(missing)!r}"
    if extra := tensors.keys() - expected.keys():
        return f"has an extra tensor {min(extra)!r}"
    for name, tensor in tensors.items():
        if tensor.shape != expected[name] or tensor.dtype != np.float32:
            return f"has {name!r} as {tensor.dtype} {tensor.shape}, not float32 {expected[name]}"
        if not np.isfinite(tensor).all():
            return f"has NaN or infinity in {name!r}"
    return None


def tensors_sha256(tensors: Tensors) -> str:
    """A hash of names, shapes and values, whatever file they came from."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].shape}".encode())
        digest.update(np.ascontiguousarray(tensors[name]).data)
    return digest.hexdigest()
