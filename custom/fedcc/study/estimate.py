"""How long a study's runs will take, from a few timed steps of each of its models on this machine."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch

from fedcc.data.dataset import Example, examples_of
from fedcc.data.records import SPLITS, SiteData
from fedcc.models.factory import create_network
from fedcc.models.weights import starting_weights
from fedcc.settings.job import JobSettings, ModelSettings
from fedcc.settings.site import SiteSettings, load_site_settings
from fedcc.study.inputs import site_data
from fedcc.study.runs import Run
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Trainer
from fedcc.training.schedule import count_epochs

TIMED_FRAMES = {"cpu": 2, "cuda": 32}
HEAD_FRAMES = 16
START_SECONDS, SITE_START_SECONDS = 12, 6


class Pace(NamedTuple):
    """Seconds for a frame."""

    scoring: float
    head: float
    training: float


def _seconds_a_frame(work: Callable[[Sequence[Example]], object], examples: Sequence[Example]) -> float:
    work(examples[:1])  # the first call is slower
    started = time.monotonic()
    work(examples)
    return (time.monotonic() - started) / len(examples)


def _measure(settings: JobSettings, site: SiteSettings, data: SiteData) -> Pace:
    hardware = Hardware.of(site)
    network = create_network(settings, starting_weights(settings, site.backbone_weights).tensors)
    one_epoch = settings.model_copy(update={"local_epochs": 1, "min_local_steps": 1, "head_epochs": 1})
    trainer, first = Trainer(network, one_epoch, hardware), examples_of(data, "train", settings)[:1]
    examples, head = first * TIMED_FRAMES[hardware.device.type], 0.0
    if settings.head_only(1):
        with TemporaryDirectory() as folder:
            stored = replace(trainer, feature_cache=Path(folder))
            head = _seconds_a_frame(lambda some: stored.train(some, 1, [0]), first * HEAD_FRAMES)
    training = _seconds_a_frame(lambda some: trainer.train(some, 1, [0]), examples)
    return Pace(_seconds_a_frame(trainer.detect, examples), head, training)


@dataclass
class Estimator:
    _paces: dict[str, Pace] = field(default_factory=dict)

    def seconds(self, run: Run) -> float:
        """Of the rounds that are left, with no early stop. Raises FedccError if the data or the weights are missing."""
        site = load_site_settings(next(iter(run.sites.values())))
        settings = run.cell.settings.for_data(site.phantom is not None)
        sites = [site_data(folder, settings.task, settings.classes) for folder in run.sites.values()]
        model = settings.model_dump_json(include=set(ModelSettings.model_fields) | {"head_rounds"})
        if model not in self._paces:
            self._paces[model] = _measure(settings, site, sites[0])
            torch.cuda.empty_cache()  # the runs are other processes
        pace = self._paces[model]
        train, val, test = ([frame for data in sites for frame in data.splits[split]] for split in SPLITS)
        left = range(len(list(run.folder.checkpoint_files())) + 1, settings.rounds + 1)
        head_rounds = sum(map(settings.head_only, left))
        frame_counts = [len(data.splits["train"]) for data in sites] if run.cell.federated else [len(train)]
        draw_count = sum(count * count_epochs(settings, count, head_only=False) for count in frame_counts)
        return (
            START_SECONDS
            + SITE_START_SECONDS * len(sites) * run.cell.federated
            + pace.scoring * (len(test) + bool(head_rounds) * (len(train) + len(val)))
            + head_rounds * settings.head_epochs * len(train) * pace.head
            + (len(left) - head_rounds) * (draw_count * pace.training + len(val) * pace.scoring)
        )
