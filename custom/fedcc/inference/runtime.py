"""Runs an exported model with OpenVINO, in float32 on every CPU."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import cycle, groupby
from operator import itemgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fedcc.errors import FedccError
from fedcc.inference.graph_edits import HALF_UP_FORMATS, expose_unfiltered_outputs, round_halves_to_even
from fedcc.inference.onnx_file import card_of, check_hash, outputs_of
from fedcc.models.model_file import FORMAT_KEY, DamagedModelError

COMPILE_OPTIONS = {
    # OpenVINO's default is bf16 or float16 where the CPU has them, which makes the scores depend on the machine.
    "INFERENCE_PRECISION_HINT": "f32",
    # A thread that is pinned to a core would wait there for the decoder or the encoder.
    "ENABLE_CPU_PINNING": False,
}
STATIC_AFTER_FRAMES = 32
"""After so many consecutive frames of one size, the graph is compiled for that size, with a frame for each core."""


class NonFiniteOutputError(FedccError):
    def __init__(self) -> None:
        super().__init__(
            "the model's scores or boxes are NaN or infinite, so its weights are damaged or its training diverged; "
            "copy or export the model again, or train it again"
        )


class RawDetections(NamedTuple):
    """One frame's detections down to the faintest, best first. A classifier gives every class, and no box."""

    boxes_xyxy_px: np.ndarray
    scores: np.ndarray
    classes: np.ndarray


def import_openvino() -> ModuleType:
    """Without its model converter, which reports every import over the network. OpenVINO treats it as optional."""
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def _compile_graph(core: Any, graph: Any, shape: tuple[int, ...] | None) -> Any:
    """Without a `shape`, for frames of any size, and all cores share each frame."""
    graph = graph.clone()
    if shape:
        graph.reshape(list(shape))
    return core.compile_model(
        graph, "CPU", COMPILE_OPTIONS | {"PERFORMANCE_HINT": "THROUGHPUT" if shape else "LATENCY"}
    )


class Runtime:
    def __init__(self, file: Path) -> None:
        content, core = file.read_bytes(), import_openvino().Core()
        cure = "copy it again, or use `fedcc export`"
        if (hash_status := check_hash(content)) == "invalid":
            raise DamagedModelError(f"{file}: damaged: its contents do not match their hash; {cure}")
        try:
            graph = core.read_model(content)
            entries = graph.get_rt_info("framework").astype(dict) if graph.has_rt_info("framework") else {}
            metadata = {key: value.astype(str) for key, value in entries.items()}
        except RuntimeError, UnicodeDecodeError:
            raise DamagedModelError(f"{file}: cut short, damaged or not an ONNX file; {cure}") from None
        self.card = card_of(metadata, file, hash_status)
        if metadata[FORMAT_KEY] in HALF_UP_FORMATS:
            round_halves_to_even(graph, import_openvino().opset13)
        expose_unfiltered_outputs(graph)
        self._static_shape: tuple[int, ...] | None = None
        self._compile = lru_cache(maxsize=4)(partial(_compile_graph, core, graph))

    def _assign_models(self, frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, Any]]:
        for shape, same_size in groupby(frames, np.shape):
            for index, frame in enumerate(same_size):
                # A later clip of the same size need not wait. A single frame is faster with all cores.
                is_static = index >= (1 if shape == self._static_shape else STATIC_AFTER_FRAMES)
                self._static_shape = shape if is_static else self._static_shape
                yield frame, self._compile(shape if is_static else None)

    def detect(self, frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, RawDetections]]:
        """Each masked uint8 frame with its detections, in order. The model works while the next frames are decoded.

        If `frames` fails part of the way through, those before the failure are still given.
        Raises NonFiniteOutputError if a score or box is NaN or infinite.
        """
        running: deque[tuple[np.ndarray, Any]] = deque()

        def finish_request() -> tuple[np.ndarray, RawDetections]:
            frame, request = running.popleft()
            request.wait()
            if not all(np.isfinite(tensor.data).all() for tensor in request.output_tensors):
                raise NonFiniteOutputError
            found = {name: request.get_tensor(name).data.copy() for name in outputs_of(self.card)}
            return frame, RawDetections(found.get("boxes", np.zeros((0, 4))), found["scores"], found["classes"])

        failure = None
        try:
            for compiled, assigned in groupby(self._assign_models(frames), itemgetter(1)):
                request_count = 2 * compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
                requests = cycle(compiled.create_infer_request() for _ in range(request_count))
                for (frame, _), request in zip(assigned, requests, strict=False):
                    request.start_async([frame])
                    running.append((frame, request))
                    while len(running) >= request_count:
                        yield finish_request()
        except NonFiniteOutputError:
            raise
        except FedccError as error:
            failure = error
        while running:
            yield finish_request()
        if failure:
            raise failure
