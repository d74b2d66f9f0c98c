"""A run's rounds so far. Each checkpoint holds one round's part of it, so the checkpoints alone resume a run."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from fedcc.errors import FedccError
from fedcc.federation.messages import tally_from_wire
from fedcc.federation.replies import Tallies
from fedcc.federation.run_folder import RunFolder
from fedcc.federation.selection import SplitScores, split_scores
from fedcc.models.model_file import DamagedModelError, ModelFile, read_model
from fedcc.settings.base import Settings
from fedcc.settings.job import FAULT_SETTINGS, JobSettings
from fedcc.training.evaluation import Counts

log = logging.getLogger(__name__)


class RoundRecord(Settings):
    round: int
    seconds: float
    bytes_up: int
    bytes_down: int
    """Both are the largest site's."""
    loss: float
    sites: dict[str, int]
    """The sites whose updates were averaged, with their training frames."""
    site_seconds: dict[str, float] = Field(default_factory=dict)
    """Each one's time in training and validation."""


class Progress(Settings):
    """What a checkpoint holds beside its model."""

    members: list[str]
    record: RoundRecord
    previous_val: dict[str, Tallies]
    """The validation of the round before, which came back with this round's updates."""


def refuse_changes(before: JobSettings, now: JobSettings) -> None:
    changed = [
        f"{name} was {value!r} and is now {getattr(now, name)!r}"
        for name, value in before
        if value != getattr(now, name) and name not in FAULT_SETTINGS
    ]
    if changed:
        raise FedccError(f"cannot resume with changed settings: {'; '.join(changed)}. Undo that, or start a new run")


@dataclass
class History:
    rounds: list[RoundRecord] = field(default_factory=list)
    tallies: dict[int, dict[str, Counts]] = field(default_factory=dict)
    val: dict[int, SplitScores] = field(default_factory=dict)
    members: list[str] = field(default_factory=list)
    latest: ModelFile | None = None

    @classmethod
    def read(cls, run: RunFolder) -> History:
        """Up to the first checkpoint that is missing or damaged."""
        history = cls()
        for file in run.checkpoint_files():
            try:
                history.add(read_model(file))
            except DamagedModelError:
                log.warning("%s is damaged; its round is trained again", file.name)
                break
        return history

    def add(self, checkpoint: ModelFile) -> None:
        progress = Progress.parse(json.loads(checkpoint.progress), "a checkpoint")
        if progress.previous_val:
            self.add_validation(progress.previous_val, checkpoint.card.settings.classes)
        self.rounds.append(progress.record)
        self.members, self.latest = progress.members, checkpoint

    def add_validation(self, sites: dict[str, Tallies], classes: Sequence[str]) -> None:
        """Of the latest round."""
        round_ = len(self.rounds)
        self.tallies[round_] = {site: tally_from_wire(tally) for site, tally in sites.items()}
        self.val[round_] = split_scores(self.tallies[round_], classes)

    def as_metrics(self) -> list[dict[str, Any]]:
        val = {round_: scores.model_dump() for round_, scores in self.val.items()}
        return [{**record.model_dump(), "val": val.get(record.round)} for record in self.rounds]
