"""The augmentation of head rounds: changes that a frame and its stored feature map can take together."""

import math

import numpy as np
import torch

from fedcc.data.dataset import Sample

WINDOW_SHARE = 0.7
"""Of each side. The head's cost follows the window's area."""


def window(length: int, edges: torch.Tensor, random: np.random.Generator) -> tuple[int, int]:
    """The start and end of a random span of whole patches. It holds all `edges`, and grows if it must."""
    size = math.ceil(WINDOW_SHARE * length)
    first, last = (math.floor(edges.min()), math.ceil(edges.max())) if edges.numel() else (length, 0)
    first, last = max(first, 0), min(last, length)
    size = max(size, last - first)
    start = int(random.integers(max(0, last - size), min(first, length - size), endpoint=True))
    return start, start + size


def augment_features(sample: Sample, patch_px: int, random: np.random.Generator) -> Sample:
    """Cut a window around the boxes, and perhaps mirror it. The sample's pixels are padded to whole patches."""
    pixels, boxes, classes, features, _ = sample
    assert features is not None
    if len(classes) > len(boxes):  # a plane's landmarks may be anywhere
        (top, left), (bottom, right) = (0, 0), features.shape[1:]
    else:
        top, bottom = window(features.shape[1], boxes[:, 1::2] / patch_px, random)
        left, right = window(features.shape[2], boxes[:, 0::2] / patch_px, random)
    features = features[:, top:bottom, left:right]
    pixels = pixels[:, top * patch_px : bottom * patch_px, left * patch_px : right * patch_px]
    boxes = boxes - patch_px * torch.tensor([left, top, left, top])
    if random.random() < 0.5:
        pixels, features = pixels.flip(2), features.flip(2)
        boxes[:, [0, 2]] = pixels.shape[2] - boxes[:, [2, 0]]
    return sample._replace(pixels=pixels, boxes_xyxy_px=boxes, features=features)
