"""Everything that can leave a site: one closed reply for each task, or a `Failure`.

No reply has a field of free text. `TrainReply` alone is sent with tensors. docs/privacy.md says the same in words.
"""

from typing import Annotated

from pydantic import Field

from fedcc.data.summary import Count, SiteStatistics
from fedcc.errors import ErrorKind
from fedcc.settings.base import Settings
from fedcc.training.confusion import PlaneIntervals
from fedcc.training.metrics import IOU_THRESHOLDS, SCORE_BINS, Intervals

Histogram = Annotated[list[Count], Field(min_length=SCORE_BINS, max_length=SCORE_BINS)]

MIN_SCORED_PATIENTS = 2
"""The fewest patients behind a score or a count of validation or test frames."""


class ClassCounts(Settings):
    patients: Count | None = None
    """The patients who have the class, or all of the split's if none has. 0 marks a withheld class, whose counts are
    all zero. None only in the checkpoints of releases before 0.4."""


class ClassTally(ClassCounts):
    """How one class's detections scored on a whole split."""

    truths: Count
    detections: Histogram
    hits: Annotated[list[Histogram], Field(min_length=len(IOU_THRESHOLDS), max_length=len(IOU_THRESHOLDS))]


class PlaneTally(ClassCounts):
    """What the frames of one plane were taken for, on a whole split: for each probe, a count for each plane."""

    answers: list[list[Count]]


Tallies = list[ClassTally] | list[PlaneTally]
"""One for each of the job's classes."""


class Reply(Settings):
    pass


class CheckReply(Reply):
    """The site can train."""

    backbone_sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    phantom: bool
    masked: bool
    train_frames: Count
    val_frames: Count | None
    test_frames: Count | None
    val_boxes: Count
    """Without the withheld classes' frames or boxes. None if the whole split is withheld."""
    unlabelled_classes: list[Annotated[int, Field(ge=0, lt=32)]] = Field(default=[], max_length=32)


class TrainReply(Reply):
    frames: Annotated[Count, Field(ge=1)]
    patients: Count
    class_patients: list[Count | None]
    """For each of the job's classes, the patients who have it. None for a class that the site does not label."""
    loss: float
    seconds: float = Field(ge=0)
    val: Tallies | None
    """Of the model that the site received; None in round 1."""


class ScoreReply(Reply):
    tally: Tallies


class FinalReply(ScoreReply):
    frames: Count | None
    intervals: Intervals | PlaneIntervals | None
    """None if the split has no true box, or a class has fewer real patients than the policy asks for."""


class StatisticsReply(Reply):
    phantom: bool
    statistics: SiteStatistics


class Failure(Reply):
    failure: ErrorKind


REPLIES: dict[str, type[Reply]] = {
    "check": CheckReply,
    "train": TrainReply,
    "validate": ScoreReply,
    "test": FinalReply,
    "statistics": StatisticsReply,
}
