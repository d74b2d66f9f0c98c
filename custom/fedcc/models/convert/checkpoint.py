"""The tensors of a checkpoint file, read without running any of its code."""

import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from fedcc.errors import FedccError

WRAPPERS = ("ema", "teacher", "model", "state_dict")
"""The keys under which publishers keep the weights, beside the optimiser and the like. The first that is there wins."""


class Inert:
    """Stands in for every class and function that a checkpoint names. It keeps their attributes, and does nothing."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.__dict__.update(state if isinstance(state, dict) else {})


def _module_tensors(module: Inert, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The state of a module that was pickled whole, as Ultralytics does."""
    parts = vars(module)
    for kind in ("_parameters", "_buffers"):
        yield from ((prefix + name, value) for name, value in parts.get(kind, {}).items())
    for name, child in parts.get("_modules", {}).items():
        if child is not None:
            yield from _module_tensors(child, f"{prefix}{name}.")


def read_checkpoint(file: Path) -> dict[str, torch.Tensor]:
    """Its floating-point tensors, as float32."""
    if not file.is_file():
        raise FedccError(f"{file}: no such file; name the publisher's checkpoint")
    try:
        if file.suffix.lower() == ".safetensors":
            content: Any = load_file(file)
        else:
            names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
            with torch.serialization.safe_globals([(type("Inert", (Inert,), {}), name) for name in names]):
                content = torch.load(file, "cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, ValueError, TypeError, EOFError) as error:
        raise FedccError(
            f"{file}: cut short, or holds more than can be read safely ({type(error).__name__}). Download it again, "
            "or save its state dict alone as a .safetensors file"
        ) from None
    if isinstance(content, Mapping):
        content = next((content[key] for key in WRAPPERS if content.get(key) is not None), content)
    items = (
        _module_tensors(content)
        if isinstance(content, Inert)
        else content.items()
        if isinstance(content, Mapping)
        else ()
    )
    return {
        str(name).removeprefix("module."): value.detach().float()
        for name, value in items
        if isinstance(value, torch.Tensor) and value.is_floating_point()
    }
