"""Federated corpus callosum detection in fetal ultrasound."""

import os
from typing import Any

__version__ = "0.4.0"

# Set before any library loads: albumentations asks PyPI for its version on import,
# and the hub client and ONNX Runtime, which the exporter loads if it is installed, report usage.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# torch's idle threads spin for so long that training slows tenfold whenever another program takes a core.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
# With huge pages for large tensors, a training step on a CPU spends half as long in page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def __getattr__(name: str) -> Any:
    """`fedcc.load_model`, imported on first use so that the command line starts quickly."""
    if name != "load_model":
        raise AttributeError(f"module 'fedcc' has no attribute {name!r}")
    from fedcc.inference.model import load_model

    return load_model
