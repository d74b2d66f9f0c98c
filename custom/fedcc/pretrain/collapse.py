"""The watch for collapse: the loss can fall nicely while the backbone gives every frame the same features."""

from collections.abc import Sequence
from math import isfinite
from statistics import fmean

from fedcc.errors import ErrorKind, FedccError
from fedcc.pretrain.distiller import StepReport

WINDOW_STEPS = 10
MIN_SPREAD_SHARE = 0.1
"""Of the spread that the starting weights had."""


def watch(history: Sequence[StepReport]) -> None:
    cure = "Start again in another --out, with lower learning rates"
    if not isfinite(history[-1].loss):
        raise FedccError(f"the loss is no longer finite at step {len(history)}. {cure}", ErrorKind.DIVERGED)
    before, now = (fmean(one.spread for one in part) for part in (history[:WINDOW_STEPS], history[-WINDOW_STEPS:]))
    if now < MIN_SPREAD_SHARE * before:
        message = (
            f"collapse at step {len(history)}: the spread of the frames' features fell from {before:.3f} to {now:.3f}"
        )
        raise FedccError(f"{message}. {cure}, or a higher `teacher_momentum`", ErrorKind.DIVERGED)
