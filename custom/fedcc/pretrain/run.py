"""A pretraining run from end to end, in one process or in each of `torchrun`'s."""

import hashlib
import json
import logging
import time
from collections.abc import Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path

from fedcc.atomic import write_atomically
from fedcc.errors import FedccError
from fedcc.models.weights import read_backbone_weights, stored_file, write_backbone
from fedcc.pretrain.checkpoint import Identity, restore, write_checkpoint
from fedcc.pretrain.collapse import watch
from fedcc.pretrain.distiller import Distiller, StepReport
from fedcc.pretrain.team import Team
from fedcc.pretrain.views import ViewDataset, load_views
from fedcc.settings.pretrain import PretrainSettings

log = logging.getLogger(__name__)
CHECKPOINT, RECORD = "checkpoint.safetensors", "pretraining.json"
RECORD_FORMAT = 1
SECONDS_BETWEEN_LINES = 30


def _micro_batches(settings: PretrainSettings, team: Team, done: int) -> list[range]:
    """This process's draws. The micro-batches are the same for any number of processes, and are dealt out in turn."""
    size = settings.micro_batch
    starts = range(
        done * settings.batch_size + team.rank * size, settings.steps * settings.batch_size, team.size * size
    )
    return [range(start, start + size) for start in starts]


def _line(report: StepReport, step: int, steps: int, seconds_a_step: float) -> str:
    figures = ", ".join(f"{name} {value:.3f}" for name, value in report._asdict().items())
    return f"Step {step:,}/{steps:,}: {figures}; {timedelta(seconds=round(seconds_a_step * (steps - step)))} left"


def pretrain(
    files: Sequence[Path],
    settings: PretrainSettings,
    weights_place: Path | None,
    out: Path,
    team: Team,
    save_seconds: float,
) -> Path:
    """Go on from the checkpoint in `out`, if it has one. Returns the backbone's file."""
    micro_batches, uneven = divmod(settings.batch_size // settings.micro_batch, team.size)
    if uneven:
        raise FedccError(f"`batch_size` must be a multiple of `micro_batch` times the {team.size} processes")
    if len(files) < settings.batch_size:
        raise FedccError(f"{len(files)} frames are fewer than one batch; add frames, or lower `batch_size`")
    weights = read_backbone_weights(settings.backbone, weights_place)
    frames = hashlib.sha256(repr([(file.name, file.stat().st_size) for file in files]).encode()).hexdigest()
    identity = Identity(settings=settings, frames=frames, starting_weights=weights.sha256)
    distiller = Distiller(settings, weights.tensors, team)
    history = restore(out / CHECKPOINT, identity, distiller.state()) if (out / CHECKPOINT).exists() else []
    done = len(history)
    if not team.agrees_on(int(hashlib.sha256(f"{identity!r}{done}".encode()).hexdigest()[:15], 16)):
        raise FedccError(
            "the processes differ in frames, settings, weights or checkpoint; --out must be a shared folder"
        )
    epochs = settings.steps * settings.batch_size / len(files)
    log.info(
        "%s on %s frames, for %.1f epochs, in %d process(es)", settings.backbone, f"{len(files):,}", epochs, team.size
    )
    if done:
        log.info("Resuming after step %d", done)

    draws, workers = _micro_batches(settings, team, done), team.hardware.loader_workers
    loader = load_views(ViewDataset(files, settings), draws, workers)
    started = saved = told = time.monotonic()
    for step in range(done + 1, settings.steps + 1):
        history.append(distiller.step(step, islice(loader, micro_batches)))
        watch(history)
        now, last = time.monotonic(), step == settings.steps
        if team.rank == 0 and (last or now - saved >= save_seconds):
            write_checkpoint(out / CHECKPOINT, identity, distiller.state(), history)
            saved = time.monotonic()
        if last or step == done + 1 or now - told >= SECONDS_BETWEEN_LINES:
            log.info("%s", _line(history[-1], step, settings.steps, (now - started) / (step - done)))
            told = now

    file = stored_file(settings.result, out)
    if team.rank == 0:
        write_backbone(file, settings.result, {**weights.tensors, **distiller.teacher.into_backbone()})
        record = {"format": RECORD_FORMAT, **identity.model_dump(), "steps": [one._asdict() for one in history]}
        write_atomically(out / RECORD, json.dumps(record).encode())
    return file
