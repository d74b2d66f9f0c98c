"""How an epoch is divided into batches, and the learning rate. A site needs no memory of earlier rounds for either."""

import math
from collections.abc import Sequence

from fedcc.settings.job import JobSettings

WARM_UP_STEPS = 5
FINAL_SHARE = 0.05


def split_evenly[T](items: Sequence[T], max_size: int) -> list[Sequence[T]]:
    """The fewest parts of at most `max_size` items, with sizes that differ by at most one.

    With a remainder, a job could choose a size that leaves one frame alone in the last part.
    """
    part_count = math.ceil(len(items) / max_size)
    return [items[index::part_count] for index in range(part_count)]


def count_epochs(settings: JobSettings, frame_count: int, head_only: bool) -> int:
    """The epochs of one round, at a site with `frame_count` training frames."""
    if head_only:
        return settings.head_epochs
    steps_per_epoch = math.ceil(frame_count / settings.batch_size)
    return max(settings.local_epochs, math.ceil(settings.min_local_steps / steps_per_epoch))


def rate_share(settings: JobSettings, round_: int, step: int, steps: int) -> float:
    """The share of the peak rate at `step` (from 0) of the `steps` that a site takes in `round_` (from 1)."""
    if settings.schedule == "constant":
        return 1
    # Head rounds and the rounds after them each have a whole cosine: the adapters start to train only in the latter.
    head_rounds = settings.head_round_count
    start, end = (0, head_rounds) if settings.head_only(round_) else (head_rounds, settings.rounds)
    progress = (round_ - 1 - start + step / steps) / (end - start)
    decay = FINAL_SHARE + (1 - FINAL_SHARE) * (1 + math.cos(math.pi * progress)) / 2
    # AdamW starts each round without moments, and its first steps would move every weight by the full rate.
    return decay * min(1, (step + 1) / WARM_UP_STEPS)
