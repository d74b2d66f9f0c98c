"""Deals patients into train, val and test, so that each split gets its share of frames, positives and patients."""

import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fedcc.data.records import SPLITS, Split

_WEIGHTS = (1.0, 1.0, 0.1)
"""Of frames, positives and patients."""
_EMPTY, _NO_POSITIVES = 1000.0, 10.0
_TRIES = 5000


class Group(NamedTuple):
    """Patients who must stay together: nearly always one."""

    frames: int
    positives: int
    patients: int
    split: Split | None = None
    """Where the group already is, and stays."""


def balance(groups: Sequence[Group], shares: Mapping[Split, float], seed: int) -> list[Split]:
    """Each group's split: dealt in random order, then improved by random moves and swaps. Linear in the groups."""
    totals = [max(sum(group[measure] for group in groups), 1) for measure in (0, 1, 2)]  # type: ignore[misc]
    loads = {split: [0, 0, 0] for split in SPLITS}
    chosen: dict[int, Split] = {}

    def put(index: int, split: Split) -> None:
        for measure, amount in enumerate(groups[index][:3]):
            loads[split][measure] += amount
            if index in chosen:
                loads[chosen[index]][measure] -= amount
        chosen[index] = split

    def cost() -> float:
        result = 0.0
        for split, load in loads.items():
            result += _EMPTY * (load[0] == 0) + _NO_POSITIVES * (load[1] == 0) * (2 if split == "train" else 1)
            for amount, total, weight in zip(load, totals, _WEIGHTS, strict=True):
                result += weight * (amount / total - shares[split]) ** 2 / shares[split]
        return result

    def cost_in(index: int, split: Split) -> float:
        put(index, split)
        return cost()

    # Only `random()` is used, since Python promises its sequence for a seed across versions.
    draw = random.Random(seed).random
    for index, group in enumerate(groups):
        if group.split is not None:
            put(index, group.split)
    free = sorted((index for index in range(len(groups)) if index not in chosen), key=lambda _: draw())
    for index in free:
        put(index, min(SPLITS, key=lambda split: cost_in(index, split)))
    best = cost()
    for _ in range(_TRIES if free else 0):
        first, second = free[int(draw() * len(free))], free[int(draw() * len(free))]
        before = {first: chosen[first], second: chosen[second]}
        put(second, before[first] if draw() < 0.5 else before[second])
        put(first, SPLITS[int(draw() * len(SPLITS))])
        if (trial := cost()) < best:
            best = trial
        else:
            for index, split in before.items():
                put(index, split)
    return [chosen[index] for index in range(len(groups))]
