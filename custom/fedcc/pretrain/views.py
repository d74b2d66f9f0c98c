"""Multi-crop: two large views of a frame and several small ones, and the patches that the student does not see."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import albumentations
import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, default_collate

from fedcc.data.frames import UnreadableFrame, read_frame
from fedcc.settings.pretrain import PretrainSettings

GLOBAL_AREA, LOCAL_AREA = (0.32, 1.0), (0.05, 0.32)
HIDDEN_SHARE = (0.1, 0.5)


class Views(NamedTuple):
    """Of one frame, or with a first axis of frames."""

    large: torch.Tensor
    """(2, 1, height, width) grey levels, at `gram_zoom` times the student's size."""
    small: torch.Tensor
    hidden: torch.Tensor
    """(2, rows, columns) booleans. Only the first large view has hidden patches."""


def _cropper(size_px: int, area: tuple[float, float]) -> albumentations.Compose:
    """DINO's, less what a grey scanner cannot do: colour and solarising."""
    return albumentations.Compose(
        [
            albumentations.RandomResizedCrop((size_px, size_px), area, interpolation=cv2.INTER_AREA),
            albumentations.HorizontalFlip(),
            albumentations.RandomBrightnessContrast(brightness_limit=0.1, contrast_limit=0.4, p=0.8),
            albumentations.RandomGamma(gamma_limit=(70, 140)),
            albumentations.GaussianBlur(sigma_limit=(0.1, 1.5), p=0.3),
        ]
    )


def hidden_patches(side: int, random: np.random.Generator) -> np.ndarray:
    """Blobs, since a lone patch is too easily told from its neighbours: the peaks of smooth noise."""
    noise = cv2.resize(random.random((side // 3 + 1,) * 2), (side, side), interpolation=cv2.INTER_CUBIC)
    return noise > np.quantile(noise, 1 - random.uniform(*HIDDEN_SHARE))


class ViewDataset(torch.utils.data.Dataset[Views]):
    """The run's draws, counted from 0. Each depends on its number alone, whichever process or worker makes it."""

    def __init__(self, files: Sequence[Path], settings: PretrainSettings) -> None:
        self._files, self._settings, patch_px = files, settings, settings.model.record.patch_px
        self._large = _cropper(settings.global_patches * settings.gram_zoom * patch_px, GLOBAL_AREA)
        self._small = _cropper(settings.local_patches * patch_px, LOCAL_AREA)
        self._epoch, self._order = -1, np.zeros(0, int)

    def __getitem__(self, draw: int) -> Views:
        settings, (epoch, place) = self._settings, divmod(draw, len(self._files))
        if epoch != self._epoch:
            self._epoch, self._order = (
                epoch,
                np.random.default_rng([settings.seed, 0, epoch]).permutation(len(self._files)),
            )
        frame, random = read_frame(self._files[self._order[place]]), np.random.default_rng([settings.seed, 1, draw])

        def crops(cropper: albumentations.Compose, count: int) -> torch.Tensor:
            cropper.set_random_seed(int(random.integers(2**32)))
            return torch.from_numpy(np.stack([cropper(image=frame)["image"] for _ in range(count)]))[:, None]

        hidden = hidden_patches(settings.global_patches, random)
        masks = torch.from_numpy(np.stack([hidden, np.zeros_like(hidden)]))
        return Views(crops(self._large, 2), crops(self._small, settings.local_crops), masks)


def _load_batch(dataset: ViewDataset, draws: range) -> Views | UnreadableFrame:
    try:
        return default_collate([dataset[draw] for draw in draws])
    except UnreadableFrame as error:
        return error  # raised in a worker, it would reach the caller as a RuntimeError


def load_views(dataset: ViewDataset, batches: Sequence[range], worker_count: int) -> Iterator[Views]:
    """Worker processes start once for the whole run. Cropping is mostly Python, which threads would not speed up."""
    ranges: Any = batches
    for batch in DataLoader(
        ranges, batch_size=None, collate_fn=partial(_load_batch, dataset), num_workers=worker_count
    ):
        if isinstance(batch, UnreadableFrame):
            raise batch
        yield batch
