"""Random changes of pose and gain that a sonographer could have made, applied to a frame and any boxes."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import local

import cv2
import numpy as np

from fedcc.settings.job import JobSettings

MIN_VISIBLE_SHARE = 0.3
"""Of a box's area. A box with less inside the frame is dropped."""

LabelledFrame = tuple[np.ndarray, np.ndarray, np.ndarray]
"""uint8 (height, width) pixels, (boxes, 4) fractions of the frame, and classes. A plane has a class and no box."""
Augmentation = Callable[[np.ndarray, np.ndarray, np.ndarray, int], LabelledFrame]
"""Takes a `LabelledFrame` and a seed. The result depends on these alone, whichever loader thread computes it."""


def sample_crop_origin(
    corners_px: np.ndarray, frame_size: np.ndarray, crop_size: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """The (x, y) of a crop that contains all (boxes, 2, 2) `corners_px`, or lies within their bounds if it cannot."""
    max_origin = frame_size - crop_size
    bounds = [corners_px.max((0, 1)) - crop_size, corners_px.min((0, 1))] if len(corners_px) else [(0, 0), max_origin]
    return random.uniform(*np.sort(np.clip(bounds, 0, max_origin), axis=0))


@dataclass(frozen=True)
class AffineAugmentation:
    """Flips, zoom, rotation, shift and crop in one warp, and then gamma and gain in one lookup table."""

    zoom: tuple[float, float] = (0.78, 1.28)
    gamma: tuple[float, float] = (0.7, 1.4)
    gain: tuple[float, float] = (0.75, 1.3)
    max_shift: float = 0.1
    """As a fraction of each side, like `crop_share`."""
    crop_share: float = 1
    max_degrees: float = 0
    vertical_flip_probability: float = 0

    def __call__(self, frame: np.ndarray, boxes_xyxy: np.ndarray, classes: np.ndarray, seed: int) -> LabelledFrame:
        random, size = np.random.default_rng(seed), np.array(frame.shape[::-1])
        zoom, gamma, gain = np.exp(random.uniform(*np.log([self.zoom, self.gamma, self.gain]).T))
        mirror, shift = random.choice([-1, 1]), random.uniform(-self.max_shift, self.max_shift, 2)
        flip = -1 if random.random() < self.vertical_flip_probability else 1
        angle = np.radians(random.uniform(-self.max_degrees, self.max_degrees))
        linear = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [mirror, flip]
        offset = size * (0.5 + shift) - linear @ size / 2

        corners = boxes_xyxy.reshape(-1, 2, 2) * size
        # The bounds of each box's inscribed ellipse: those of its rotated corners would be too loose.
        half_sizes = np.sqrt((np.diff(corners, axis=1) / 2) ** 2 @ linear.T**2)
        corners = corners.mean(1, keepdims=True) @ linear.T + offset + half_sizes * [[-1], [1]]
        crop_size = np.ceil(self.crop_share * size).astype(int)
        origin = sample_crop_origin(corners, size, crop_size, random)

        # OpenCV puts a pixel's centre at its index, and boxes put it half a pixel further.
        matrix = np.column_stack([linear, offset - origin + (linear.sum(1) - 1) / 2])
        levels = (255 * gain * np.linspace(0, 1, 256) ** gamma).round().clip(max=255).astype(np.uint8)
        pixels = cv2.LUT(cv2.warpAffine(frame, matrix, crop_size.tolist()), levels)
        if not len(boxes_xyxy):
            return pixels, boxes_xyxy, classes

        corners = (corners - origin) / crop_size
        clipped = corners.clip(0, 1)
        area, visible_area = ((points[:, 1] - points[:, 0]).prod(1) for points in (corners, clipped))
        visible = visible_area > MIN_VISIBLE_SHARE * area
        return pixels, clipped[visible].reshape(-1, 4).astype(np.float32), classes[visible]


class PaperPlaneAugmentation(local):
    """The fetal DINOv3 paper's. Where it gives no strength, the change is mild.

    Thread-local: albumentations holds its random state, so each loader thread builds its own.
    """

    def __init__(self) -> None:
        import albumentations  # slow to import, and the other recipes do not need it

        self._compose = albumentations.Compose(
            [
                albumentations.HorizontalFlip(),
                albumentations.Affine(translate_percent=(-0.08, 0.08), rotate=(-12, 12), p=0.4),
                albumentations.ElasticTransform(alpha=20, sigma=5, p=0.15),
                albumentations.RandomBrightnessContrast(brightness_limit=0.15, contrast_limit=0.15, p=0.35),
                albumentations.RandomGamma(p=0.25),
                albumentations.CLAHE(p=0.25),
                albumentations.GaussNoise(std_range=(0.01, 0.04), p=0.15),
            ]
        )

    def __call__(self, frame: np.ndarray, boxes_xyxy: np.ndarray, classes: np.ndarray, seed: int) -> LabelledFrame:
        self._compose.set_random_seed(seed)
        return self._compose(image=frame)["image"].copy(), boxes_xyxy, classes


def create_augmentation(settings: JobSettings) -> Augmentation:
    if settings.task != "planes":
        return AffineAugmentation(crop_share=settings.crop_share)
    if settings.protocol != "patches":
        return PaperPlaneAugmentation()
    # These ranges cover the views that the classifier averages over.
    return AffineAugmentation(zoom=(0.85, 1.6), gamma=(0.5, 1.3), max_degrees=25, vertical_flip_probability=0.5)
