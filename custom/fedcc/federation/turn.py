"""A site's work on one received model, while it has the hardware to itself."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fedcc.data.dataset import Example, examples_of
from fedcc.data.records import SiteData, Split
from fedcc.models.tensors import Tensors, tensor_kind, tensors_sha256
from fedcc.training.evaluation import Outcome, drop_detections
from fedcc.training.loop import Trainer


@dataclass(frozen=True)
class Turn:
    site: str
    trainer: Trainer
    round: int
    features: Path
    """The run's folder of cached features."""
    seed: Sequence[int]
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 1)

    def _trainer(self, head_only: bool) -> Trainer:
        if not head_only:
            return self.trainer
        shared = self.trainer.model.shared_tensors()
        state = tensors_sha256({name: shared[name] for name in shared if tensor_kind(name) != "head"})
        return replace(self.trainer, feature_cache=self.features / state[:16])

    def train(self, examples: Sequence[Example]) -> tuple[float, Tensors]:
        """The round's mean loss and update."""
        trainer = self._trainer(self.trainer.settings.head_only(self.round))
        loss = trainer.train(examples, self.round, self.seed)
        return loss, trainer.model.shared_tensors()

    def detect(self, data: SiteData, split: Split, head_only: bool = False) -> list[Outcome]:
        outcomes = self._trainer(head_only).detect(examples_of(data, split, self.trainer.settings))
        return drop_detections(outcomes, data.unlabelled_classes)

    def validate_received(self, data: SiteData) -> list[Outcome] | None:
        """Score the previous round's average, which comes with this round's training task."""
        if self.round == 1:
            return None
        return self.detect(data, "val", self.trainer.settings.head_only(self.round - 1))
