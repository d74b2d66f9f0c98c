"""The one training loop, and scoring. Federated, pooled and single-site runs all come through here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fedcc.data.dataset import Batch, Draw, Example, FrameDataset, collate, same_size_batches
from fedcc.errors import ErrorKind, FedccError
from fedcc.models.factory import AnyNetwork
from fedcc.models.network import VitNetwork
from fedcc.settings.job import JobSettings
from fedcc.training.evaluation import Outcome
from fedcc.training.feature_cache import FeatureDataset
from fedcc.training.hardware import Hardware
from fedcc.training.proximal import Proximal
from fedcc.training.schedule import count_epochs, rate_share, split_evenly
from fedcc.training.tasks import batch_answers, batch_loss, logit_offsets

MAX_GRADIENT_NORM = 10.0
LOSS_CHECK_INTERVAL = 64
"""In optimiser steps. Reading every loss would make the host wait for the GPU in every step."""
HEAD_MICRO_BATCHES = 4
"""The head alone needs little memory, so it takes this many micro-batches at once, for steadier BatchNorm."""

Progress = Callable[[str, int, int], None]
"""Told what is being done, the frames done and the frames in all."""


def compute_mean_loss(losses: list[torch.Tensor]) -> float:
    """Synchronises with the device. Raises FedccError unless every loss is finite."""
    mean = float(torch.stack(losses).mean())
    if not np.isfinite(mean):
        raise FedccError("the loss is no longer finite; lower `learning_rate`", ErrorKind.DIVERGED)
    return mean


@dataclass
class Trainer:
    model: AnyNetwork
    settings: JobSettings
    hardware: Hardware
    progress: Progress = lambda *_: None
    feature_cache: Path | None = None
    """If set, the backbone's features are kept here and only the head runs, or learns."""

    def __post_init__(self) -> None:
        self.model.to(self.hardware.device)
        half = self.hardware.precision == torch.float16
        self._scaler = torch.amp.GradScaler(self.hardware.device.type, init_scale=256, enabled=half)
        self._parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]

    def _load(self, label: str, examples: Sequence[Example], plan: Sequence[Sequence[Draw]]) -> Iterator[Batch]:
        dataset: FeatureDataset | FrameDataset
        if self.feature_cache:
            assert isinstance(self.model, VitNetwork)
            dataset, workers = FeatureDataset(examples, self.model, self.hardware, self.feature_cache), 0
            dataset.fill({index for draws in plan for index, _ in draws}, self.progress)
        else:
            dataset, workers = FrameDataset(examples, self.settings), self.hardware.loader_workers

        def load_batch(draws: Sequence[Draw]) -> Batch:
            batch = collate([dataset[draw] for draw in draws])
            return batch.map_tensors(torch.Tensor.pin_memory) if device.type == "cuda" else batch

        device, done, total = self.hardware.device, 0, sum(map(len, plan))
        # Threads: a worker process would import torch again for every pass, and would lose an error's kind.
        with ThreadPoolExecutor(max(workers, 1)) as pool:
            for batch in pool.map(load_batch, plan, buffersize=2 * workers) if workers else map(load_batch, plan):
                self.progress(label, done, total)
                batch = batch.map_tensors(lambda tensor: tensor.to(device, non_blocking=True))
                yield batch if batch.features is None else batch._replace(features=batch.features.float())
                done += len(batch.pixels)

    def _weigh_frames_equally(self, batches: Iterable[Batch], epoch_frame_count: int) -> Iterator[Batch]:
        """Make BatchNorm's running statistics the mean over a whole epoch.

        With a fixed momentum they would describe the last few frames, and they leave the site.
        """
        layers = [layer for layer in self.model.modules() if isinstance(layer, nn.BatchNorm2d)]
        frame_count = 0
        for batch in batches:
            frame_count = frame_count % epoch_frame_count + len(batch.pixels)
            for layer in layers:
                layer.momentum = len(batch.pixels) / frame_count
            yield batch

    def accumulate(
        self, micro_batches: Iterable[Batch], member: int | None = None, offsets: torch.Tensor | float = 0
    ) -> torch.Tensor:
        """Give the parameters, whose gradients are clear, the gradient of one whole batch. Returns its loss."""
        total, weight = torch.zeros(2, device=self.hardware.device)
        for batch in micro_batches:
            loss = batch_loss(self.model, batch, member, offsets, self.settings, self.hardware)
            self._scaler.scale(loss.totals.sum()).backward()
            total, weight = total + loss.totals.detach().mean(), weight + loss.weight
        # The normaliser is known only once the whole batch is seen, so it divides the gradients and not the losses.
        normaliser = weight.clamp(min=1)
        torch._foreach_div_([one.grad for one in self._parameters if one.grad is not None], normaliser)
        return total / normaliser

    def _plan(self, examples: Sequence[Example], random: np.random.Generator) -> list[list[Sequence[Draw]]]:
        """A round's optimiser steps, each as its micro-batches. Every epoch has every frame, whatever the settings."""
        settings, steps = self.settings, []
        micro_batch = settings.micro_batch * (HEAD_MICRO_BATCHES if self.feature_cache else 1)
        for _ in range(count_epochs(settings, len(examples), head_only=bool(self.feature_cache))):
            order = random.permutation(len(examples)).tolist()
            draws = [(index, int(random.integers(2**32)) if settings.augment else None) for index in order]
            steps += [split_evenly(batch, micro_batch) for batch in split_evenly(draws, settings.batch_size)]
        return steps

    def _optimiser(self) -> torch.optim.AdamW:
        groups = defaultdict(list)
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad:
                groups[self.model.peak_rate(name, self.settings)].append(parameter)
        rated = [{"params": parameters, "peak": peak} for peak, parameters in groups.items()]
        return torch.optim.AdamW(rated, weight_decay=self.settings.weight_decay, fused=True)

    def train(self, examples: Sequence[Example], round_: int, seed: Sequence[int]) -> float:
        """Train for one round's epochs. Returns the mean loss."""
        settings, random = self.settings, np.random.default_rng([*seed, round_])
        linear = settings.task == "planes" and settings.plane_head == "linear"
        # On stored features each head gets draws of its own, so that the heads' mistakes differ and average out.
        members: Sequence[int | None] = range(settings.heads) if self.feature_cache and not linear else [None]
        plans = {member: self._plan(examples, random) for member in members}
        loaded = self._load("training", examples, [draws for plan in plans.values() for step in plan for draws in step])
        loaded = self._weigh_frames_equally(loaded, len(examples))

        self.model.train()
        optimiser, proximal = self._optimiser(), Proximal(self._parameters, settings.proximal_mu)
        losses, offsets = [], logit_offsets(examples, settings).to(self.hardware.device)
        for member, steps in plans.items():
            for number, step in enumerate(steps):
                optimiser.zero_grad()  # AdamW leaves alone what then gets no gradient
                for group in optimiser.param_groups:
                    group["lr"] = group["peak"] * rate_share(settings, round_, number, len(steps))
                losses.append(self.accumulate(islice(loaded, len(step)), member, offsets))
                if len(losses) % LOSS_CHECK_INTERVAL == 0:
                    compute_mean_loss(losses[-LOSS_CHECK_INTERVAL:])
                self._scaler.unscale_(optimiser)
                proximal.add_gradient()
                if not (linear and settings.adaptation == "frozen"):  # a common norm would tie the probes together
                    nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
                self._scaler.step(optimiser)
                self._scaler.update()
        return compute_mean_loss(losses)

    @torch.no_grad()
    def detect(self, examples: Sequence[Example]) -> list[Outcome]:
        self.model.eval()
        outcomes = []
        plan = list(same_size_batches(examples, self.settings.micro_batch))
        for draws, batch in zip(plan, self._load("scoring", examples, plan), strict=True):
            answers = batch_answers(self.model, batch, self.settings, self.hardware)
            outcomes += [Outcome(examples[index].frame, one) for (index, _), one in zip(draws, answers, strict=True)]
        return outcomes
