"""Labelled frames as micro-batches of tensors."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import batched, groupby
from typing import NamedTuple

import numpy as np
import torch

from fedcc.data.augment import Augmentation, create_augmentation
from fedcc.data.frame_cache import load_preprocessed_frame
from fedcc.data.preprocess import Preprocess, fractions_to_pixels
from fedcc.data.records import Frame, SiteData, Split
from fedcc.settings.job import MAX_CLASSES, JobSettings, ModelSettings


class Example(NamedTuple):
    """A frame with its own site's preprocessing, so that frames of several sites can be pooled."""

    frame: Frame
    preprocess: Preprocess
    unlabelled_classes: tuple[int, ...] = ()
    """Indices of the job's classes that the frame's site does not label."""

    @property
    def size(self) -> tuple[int, int]:
        return self.preprocess.size(self.frame.height, self.frame.width)

    def pixels(self) -> np.ndarray:
        return load_preprocessed_frame(self.frame, self.preprocess)

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Boxes as fractions of the frame, and their classes."""
        return np.array(self.frame.boxes_xyxy, np.float32).reshape(-1, 4), np.array(self.frame.classes, np.int64)


def examples_of(data: SiteData, split: Split, settings: ModelSettings) -> list[Example]:
    preprocess = Preprocess(settings.image_size, settings.square, data.overlay)
    return [Example(frame, preprocess, data.unlabelled_classes) for frame in data.splits[split]]


class Sample(NamedTuple):
    pixels: torch.Tensor
    """(1, height, width) grey levels."""
    boxes_xyxy_px: torch.Tensor
    classes: torch.Tensor
    features: torch.Tensor | None = None
    """The backbone's (channels, rows, columns) map of the pixels, in rounds that train the head alone."""
    unlabelled_classes: tuple[int, ...] = ()

    @classmethod
    def of(cls, example: Example, pixels: torch.Tensor, boxes_xyxy: np.ndarray, classes: np.ndarray) -> Sample:
        boxes_xyxy_px = fractions_to_pixels(torch.from_numpy(boxes_xyxy), *pixels.shape[1:])
        return cls(pixels, boxes_xyxy_px, torch.from_numpy(classes), None, example.unlabelled_classes)


class Batch(NamedTuple):
    pixels: torch.Tensor
    boxes_xyxy_px: torch.Tensor
    """(batch, labels, 4). Frames with fewer labels are padded with zeros."""
    classes: torch.Tensor
    """(batch, labels), padded with -1."""
    unlabelled: torch.Tensor
    """(batch, MAX_CLASSES): true for a class that the frame's site does not label."""
    features: torch.Tensor | None = None

    def map_tensors(self, function: Callable[[torch.Tensor], torch.Tensor]) -> Batch:
        return Batch(*(function(tensor) for tensor in self if tensor is not None))


def _stack(maps: Sequence[torch.Tensor]) -> torch.Tensor:
    """Channels last in memory, as the feature cache stores them and the head wants them."""
    height, width = (max(one.shape[axis] for one in maps) for axis in (1, 2))
    # NumPy copies in the calling thread. torch would start a thread pool in each of the loader's threads.
    batch = np.zeros((len(maps), height, width, len(maps[0])), maps[0].numpy().dtype).transpose(0, 3, 1, 2)
    for padded, one in zip(batch, maps, strict=True):
        padded[:, : one.shape[1], : one.shape[2]] = one.numpy()
    return torch.from_numpy(batch)


def collate(samples: Sequence[Sample]) -> Batch:
    """Stack samples, padding the smaller ones right and below, which moves no box."""
    label_count = max(1, *(len(sample.classes) for sample in samples))
    boxes, classes = np.zeros((len(samples), label_count, 4), np.float32), np.full((len(samples), label_count), -1)
    unlabelled = np.zeros((len(samples), MAX_CLASSES), bool)
    for index, sample in enumerate(samples):
        boxes[index, : len(sample.boxes_xyxy_px)] = sample.boxes_xyxy_px.numpy()
        classes[index, : len(sample.classes)] = sample.classes.numpy()
        unlabelled[index, list(sample.unlabelled_classes)] = True
    features = [sample.features for sample in samples if sample.features is not None]
    return Batch(
        _stack([sample.pixels for sample in samples]),
        torch.from_numpy(boxes),
        torch.from_numpy(classes),
        torch.from_numpy(unlabelled),
        _stack(features) if features else None,
    )


Draw = tuple[int, int | None]
"""An example's index, and the seed of its augmentation if it gets any."""


class FrameDataset(torch.utils.data.Dataset[Sample]):
    def __init__(self, examples: Sequence[Example], settings: JobSettings) -> None:
        self.examples, self._settings = examples, settings

    @cached_property
    def _augmentation(self) -> Augmentation:
        """Scoring needs none, and the paper's imports albumentations."""
        return create_augmentation(self._settings)

    def __getitem__(self, draw: Draw) -> Sample:
        index, seed = draw
        example = self.examples[index]
        pixels, (boxes, classes) = example.pixels(), example.labels()
        if seed is not None:
            pixels, boxes, classes = self._augmentation(pixels, boxes, classes, seed)
        return Sample.of(example, torch.from_numpy(pixels)[None], boxes, classes)


def same_size_batches(examples: Sequence[Example], size: int) -> Iterator[Sequence[Draw]]:
    """Batches that need no padding, so that a frame's result does not depend on its neighbours."""
    order = sorted(range(len(examples)), key=lambda index: examples[index].size)
    for _, indices in groupby(order, key=lambda index: examples[index].size):
        yield from batched(((index, None) for index in indices), size, strict=False)
