"""Each resized frame and its first feature map, kept on the site's disk for the rounds that train the head alone."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save

from fedcc.atomic import write_atomically
from fedcc.data.dataset import Draw, Example, Sample
from fedcc.models.network import VitNetwork
from fedcc.training.feature_augment import augment_features
from fedcc.training.hardware import Hardware

MAX_BYTES = 20 * 10**9
MAX_DISK_SHARE = 0.25
"""Past either limit, features are computed again instead of stored."""


class FeatureDataset(torch.utils.data.Dataset[Sample]):
    """Gives the same samples whether or not they were stored. `folder` must be particular to the backbone's state."""

    def __init__(self, examples: Sequence[Example], model: VitNetwork, hardware: Hardware, folder: Path) -> None:
        self.examples = examples
        self._model, self._hardware, self._folder = model, hardware, folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stored = sum(file.stat().st_size for file in folder.iterdir())
        self._room = min(MAX_BYTES, MAX_DISK_SHARE * (shutil.disk_usage(folder).free + stored)) - stored

    def _file(self, example: Example) -> Path:
        frame, stat = example.frame, example.frame.path.stat()
        key = repr((frame.path, frame.index, stat.st_size, stat.st_mtime_ns, example.preprocess))
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()}.safetensors"

    def fill(self, indices: Iterable[int], progress: Callable[[str, int, int], None]) -> None:
        """Compute what is missing beforehand, while there is room: it is far slower than the training that follows."""
        missing = [example for index in indices if not self._file(example := self.examples[index]).exists()]
        for done, example in enumerate(missing):
            progress("computing features", done, len(missing))
            self._stored(example)
            if not self._file(example).exists():
                return

    @torch.no_grad()
    def _stored(self, example: Example) -> dict[str, torch.Tensor]:
        file = self._file(example)
        if file.exists():
            return load_file(file)
        pixels = torch.from_numpy(example.pixels())[None]
        with self._hardware.autocast():
            (features,) = self._model.maps(pixels[None].to(self._hardware.device), first_only=True)
        tensors = {"pixels": pixels, "features": features[0].permute(1, 2, 0).half().contiguous().cpu()}
        if len(content := save(tensors)) <= self._room:
            self._room -= len(content)
            write_atomically(file, content)
        return tensors

    def __getitem__(self, draw: Draw) -> Sample:
        index, seed = draw
        example = self.examples[index]
        stored = self._stored(example)
        features = stored["features"].permute(2, 0, 1)
        sample = Sample.of(example, stored["pixels"], *example.labels())._replace(features=features)
        if seed is None:
            return sample
        random, views = np.random.default_rng(seed), features.chunk(self._model.views)
        view = views[random.integers(len(views)) if len(views) > 1 else 0]
        padded = sample._replace(pixels=self._model.backbone.pad(sample.pixels), features=view)
        return augment_features(padded, self._model.backbone.patch_px, random)
