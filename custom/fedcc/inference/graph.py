"""The whole of a prediction as one torch module, which runs as it is or is converted to ONNX."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fedcc.data.preprocess import Preprocess
from fedcc.inference.onnx_file import INPUT, insert_hash, metadata_of, outputs_of
from fedcc.inference.runtime import NonFiniteOutputError, RawDetections
from fedcc.models.classifier import Classifier
from fedcc.models.cnn import fold_batch_norms
from fedcc.models.detector import PyramidDetector
from fedcc.models.factory import AnyNetwork, load_network
from fedcc.models.lora import merge_lora
from fedcc.models.model_file import ModelFile
from fedcc.settings.job import ModelSettings
from fedcc.training.decoding import decode

OPSET = 20
UNROLLED_TERMS = 4
"""Of a window's sum. OpenVINO fuses their additions: its reduction is three times slower, its cumulative sum more."""


def _sum_windows(pixels: torch.Tensor, count: int, axis: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The sums over `count` windows along `axis`, and the windows' lengths, as torch's area mode lays them out."""
    length, steps = pixels.shape[axis], torch.arange(count)
    starts, ends = steps * length // count, ((steps + 1) * length + count - 1) // count
    group_count = _opaque(((length + 2 * count - 2) // count + UNROLLED_TERMS - 1) // UNROLLED_TERMS)
    group_starts = starts + UNROLLED_TERMS * torch.arange(group_count)[:, None]

    def gather_term(offset: int) -> torch.Tensor:
        is_inside = (indices := group_starts + offset) < ends
        term = pixels.index_select(axis, (indices * is_inside).flatten()).unflatten(axis, indices.shape)
        return term.float() * is_inside.float().unsqueeze(2 - 2 * axis)  # float32 holds these integers exactly

    return reduce(torch.add, map(gather_term, range(UNROLLED_TERMS))).sum(axis), (ends - starts).float()


def area_resize(frame: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """`Preprocess`'s resizing for frames of any size, which ONNX has no operator for. Halves round to even."""
    sums, heights = _sum_windows(frame, height, 0)
    sums, widths = _sum_windows(sums, width, 1)
    areas = heights[:, None] * widths
    means = sums / areas
    # A runtime may multiply by the reciprocal instead, which moves a half to either side.
    halves = (2 * means).round() / 2
    return torch.where(halves * areas == sums, halves, means).round()


def _opaque(size: int) -> int:
    """The same size. The exporter sees a plain symbol in place of its formula, and finishes a third sooner."""
    symbol: Any = torch.full((), size, dtype=torch.int64).item()
    torch._check(symbol >= 1)
    return symbol


def _require_finite(*outputs: torch.Tensor) -> None:
    if not torch.compiler.is_exporting() and not all(output.isfinite().all() for output in outputs):
        raise NonFiniteOutputError


class FrameGraph(nn.Module):
    """A masked uint8 (height, width) frame to boxes in its own pixels, their scores and their classes, best first.

    A classifier gives no boxes, and every class's probability.
    """

    def __init__(self, network: AnyNetwork, settings: ModelSettings) -> None:
        super().__init__()
        self.network, self.settings = network, settings

    def forward(self, frame: torch.Tensor) -> tuple[torch.Tensor, ...]:
        height, width = frame.shape
        size = Preprocess(self.settings.image_size, self.settings.square, ()).size(height, width)
        pixels = area_resize(frame, *map(_opaque, size))
        if isinstance(self.network, Classifier):
            probabilities = self.network.probabilities(pixels[None, None])[0, 0]
            _require_finite(probabilities)
            return tuple(probabilities.sort(descending=True))
        boxes, scores = self.network.boxes_and_scores(pixels[None, None])
        _require_finite(boxes, scores)
        boxes, scores, classes = decode(boxes[0], scores[0], self.settings.nms_iou, self.settings.box_voting)
        x0, y0, x1, y1 = boxes.unbind(1)
        return torch.stack([x0 * width, y0 * height, x1 * width, y1 * height], 1), scores, classes


def frame_graph(model: ModelFile, backbone_file: Path | None) -> FrameGraph:
    network = load_network(model, backbone_file)
    merge_lora(network)
    return FrameGraph(network, model.card.settings).eval().requires_grad_(False)


class TorchRuntime:
    """Has the interface of `Runtime`. It is slower for each frame, but needs no conversion."""

    def __init__(self, model: ModelFile, backbone_file: Path | None) -> None:
        self.card, self._graph = model.card, frame_graph(model, backbone_file)

    def detect(self, frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, RawDetections]]:
        for frame in frames:
            *boxes, scores, classes = (output.numpy() for output in self._graph(torch.tensor(frame)))
            yield frame, RawDetections(boxes[0] if boxes else np.zeros((0, 4)), scores, classes)


def to_onnx(model: ModelFile, backbone_file: Path | None) -> bytes:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass  # `TorchRuntime` need not wait for this import

    metadata, graph = metadata_of(model.card), frame_graph(model, backbone_file)
    if isinstance(graph.network, PyramidDetector):
        fold_batch_norms(graph.network)  # the export's time grows with the layer count
    # torch propagates NaN through every layer, and so raises. A runtime's ReLU or max pooling may hide it.
    graph(torch.full((graph.settings.image_size,) * 2, 128, dtype=torch.uint8))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # they are about the exporter's own insides
        program = torch.onnx.export(
            graph,
            (torch.zeros(661, 959, dtype=torch.uint8),),
            input_names=[INPUT],
            output_names=outputs_of(model.card),
            dynamic_shapes=({0: "height", 1: "width"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    # The exporter notes each node's source line, with this machine's paths.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props.update(metadata)
    return insert_hash(program.model_proto.SerializeToString())
