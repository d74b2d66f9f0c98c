"""Which scores and counts of a split may leave a site, by the number of patients behind each."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedcc.data.records import Frame, SiteData, Split
from fedcc.federation.messages import tally_to_wire
from fedcc.federation.replies import MIN_SCORED_PATIENTS, Tallies
from fedcc.settings.site import SiteSettings
from fedcc.training.confusion import PlaneIntervals
from fedcc.training.evaluation import Outcome, counts_of, intervals_of
from fedcc.training.metrics import Intervals


def count_patients(frames: Sequence[Frame]) -> int:
    return len({frame.patient for frame in frames})


def count_class_patients(data: SiteData, split: Split, class_count: int) -> list[int | None]:
    """For each class, the patients who have it. None for a class that the site does not label."""
    return [
        None
        if index in data.unlabelled_classes
        else count_patients([frame for frame in data.splits[split] if index in frame.classes])
        for index in range(class_count)
    ]


def get_min_interval_patients(site: SiteSettings) -> int:
    return MIN_SCORED_PATIENTS if site.phantom else max(MIN_SCORED_PATIENTS, site.share.min_patients)


@dataclass(frozen=True)
class SplitDisclosure:
    data: SiteData
    split: Split
    class_count: int
    min_scored_patients: int
    min_interval_patients: int

    def _count_released_patients(self) -> list[int]:
        """0 for a withheld class. The false detections of a class that no patient has rest on all patients."""
        split_count = count_patients(self.data.splits[self.split])
        counts = count_class_patients(self.data, self.split, self.class_count)
        behind = [0 if count is None else count or split_count for count in counts]
        return [count if count >= self.min_scored_patients else 0 for count in behind]

    def count_frames(self) -> int | None:
        """A withheld plane's frames are left out: jobs with and without that plane would differ by their number."""
        released = self._count_released_patients()
        frames = [frame for frame in self.data.splits[self.split] if not frame.is_plane or released[frame.classes[0]]]
        return len(frames) if count_patients(frames) >= self.min_scored_patients else None

    def count_labels(self) -> int:
        released = self._count_released_patients()
        return sum(bool(released[index]) for frame in self.data.splits[self.split] for index in frame.classes)

    def build_tallies(self, outcomes: Sequence[Outcome]) -> Tallies:
        return tally_to_wire(counts_of(outcomes, self.class_count), self._count_released_patients())

    def compute_intervals(
        self, outcomes: Sequence[Outcome], thresholds: Sequence[float]
    ) -> Intervals | PlaneIntervals | None:
        counts = count_class_patients(self.data, self.split, self.class_count)
        if any(count and count < self.min_interval_patients for count in counts):
            return None
        return intervals_of(outcomes, self.class_count, thresholds)
