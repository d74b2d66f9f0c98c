"""The Python API: load a model, and call it on an array or a path."""

import atexit
import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fedcc.data.frames import iter_frames
from fedcc.data.limits import refuse_large_frame
from fedcc.data.mask import masked
from fedcc.data.readers.grey import to_grey
from fedcc.errors import FedccError
from fedcc.inference.export import converted, get_conversion_file, start_background_conversion
from fedcc.inference.onnx_file import is_onnx
from fedcc.inference.runtime import Runtime
from fedcc.inference.site_options import SiteOptions, read_site_options
from fedcc.models.model_file import ModelCard, read_model
from fedcc.settings.site import Rectangle

if TYPE_CHECKING:
    from fedcc.inference.graph import TorchRuntime


@dataclass(frozen=True)
class Detection:
    frame: int
    """From 0."""
    class_name: str
    score: float
    box: Rectangle | None
    """x0, y0, x1, y1 in the frame's own pixels. None from a classifier, which names the whole frame's plane."""


class FrameResult(NamedTuple):
    pixels: np.ndarray
    """The frame as the model got it: grey and masked."""
    detections: list[Detection]
    """Those at or above their class's threshold, best first."""
    confidence: np.ndarray
    """Each class's best score, however low."""


@dataclass(frozen=True)
class Model:
    runtime: Runtime | TorchRuntime
    overlay: Sequence[Rectangle]
    thresholds: Mapping[str, float]
    """By class name, in the order of the card's classes."""

    @property
    def min_score(self) -> float:
        """The lowest of `thresholds`: no detection scores less."""
        return min(self.thresholds.values())

    @property
    def card(self) -> ModelCard:
        return self.runtime.card

    def __call__(self, source: np.ndarray | str | PathLike[str]) -> list[Detection]:
        """The detections in a file of any supported kind, or in one integer frame: (height, width), or RGB."""
        frames = [source] if isinstance(source, np.ndarray) else iter_frames(Path(source))
        return [detection for result in self.stream(frames) for detection in result.detections]

    def stream(self, frames: Iterable[np.ndarray]) -> Iterator[FrameResult]:
        """The result of each integer frame in turn, (height, width) or RGB, in constant memory."""
        names = self.card.settings.classes
        masked_frames = (masked(_grey_frame(frame), self.overlay) for frame in frames)
        for number, (pixels, found) in enumerate(self.runtime.detect(masked_frames)):
            confidence = np.zeros(len(names))
            np.maximum.at(confidence, found.classes, found.scores)
            boxes: list[Any] = (
                [None] if self.card.settings.task == "planes" else list(map(tuple, found.boxes_xyxy_px.tolist()))
            )
            detections = [
                Detection(number, names[kind], score, box)
                for box, score, kind in zip(boxes, found.scores.tolist(), found.classes.tolist(), strict=False)
                if score >= self.thresholds[names[kind]]
            ]
            yield FrameResult(pixels, detections, confidence)


def _grey_frame(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not pixels.size or pixels.dtype.kind not in "iu" or pixels.shape[2:] not in ((), (3,), (4,)) or pixels.ndim < 2:
        expected = "give one frame of integer grey levels, as (height, width) or RGB (height, width, 3)"
        raise FedccError(f"an array of {pixels.dtype} {pixels.shape} is no frame; {expected}")
    refuse_large_frame(pixels.shape[1], pixels.shape[0])
    return to_grey(pixels)


def _create_runtime(model_file: Path, backbone_file: Path | None, in_background: bool) -> Runtime | TorchRuntime:
    if not in_background or get_conversion_file(model := read_model(model_file)).exists():
        return Runtime(converted(model_file, backbone_file))
    gc.disable()  # its passes over the modules of torch and timm would add a third to a first prediction
    try:
        from fedcc.inference.graph import TorchRuntime
    finally:
        gc.freeze()
        atexit.register(gc.unfreeze)  # extension modules would report frozen objects as leaks
        gc.enable()
    runtime = TorchRuntime(model, backbone_file)
    start_background_conversion(model_file, backbone_file)
    return runtime


def load_model(
    file: str | PathLike[str],
    site: str | PathLike[str] | None = None,
    *,
    mask: bool = True,
    min_score: float | None = None,
    weights: str | PathLike[str] | None = None,
    convert_in_background: bool = False,
) -> Model:
    """Load a run's `model.safetensors`, or an exported `.onnx` file.

    A model that was trained on masked frames needs the `site` whose overlay hides these frames' text, or `mask=False`.
    `min_score` replaces every class's threshold from validation, and `weights` the site's `backbone_weights`.
    With `convert_in_background`, a model's first use runs in torch while another process converts it.
    """
    file = Path(file)
    if min_score is not None and not 0 <= min_score <= 1:
        raise FedccError(f"the minimum score is {min_score:g}; give a number from 0 to 1")
    options = SiteOptions() if site is None else read_site_options(Path(site))
    exported = Runtime(file) if is_onnx(file) else None
    card = exported.card if exported else read_model(file).card
    if card.masked and mask and site is None:
        raise FedccError(
            "this model was trained on frames whose burned-in text was masked. Give --site, with the site.yaml of "
            "the scanner, or --no-mask if the frames hold no text (in Python: site=..., or mask=False)"
        )
    backbone_file = Path(weights) if weights else options.backbone_weights
    runtime = exported or _create_runtime(file, backbone_file, convert_in_background)
    classes = card.settings.classes
    thresholds = card.get_class_thresholds() if min_score is None else (min_score,) * len(classes)
    return Model(runtime, options.overlay if mask else (), dict(zip(classes, thresholds, strict=True)))
