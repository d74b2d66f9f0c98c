"""Scoring a model on one split of a site, which need not have trained it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedcc.data.frames import read_frame
from fedcc.data.job_data import load_job_data, require_class_labels
from fedcc.data.mask import masked
from fedcc.data.progress import progress
from fedcc.data.records import SPLITS, SiteData, Split
from fedcc.data.training_record import list_record_directories, refuse_trained_patients
from fedcc.errors import FedccError
from fedcc.inference.onnx_file import is_onnx
from fedcc.inference.runtime import Runtime
from fedcc.models.model_file import ModelCard, ModelFile, read_model
from fedcc.settings.site import SiteSettings, site_name
from fedcc.training.confusion import Confusion
from fedcc.training.evaluation import (
    Detections,
    Outcome,
    compute_score_set,
    count_box_confusions,
    counts_of,
    drop_detections,
    intervals_of,
)
from fedcc.training.progress import ProgressLog

EVALUATION_FORMAT = 1


def describe_model(file: Path, card: ModelCard, name: str) -> dict[str, str | None]:
    """Which model was scored. `sha256` is that of the whole file, as `sha256sum` gives it."""
    with file.open("rb") as stream:
        return {"name": name, "sha256": hashlib.file_digest(stream, "sha256").hexdigest(), "run_id": card.run_id}


@dataclass(frozen=True)
class Evaluation:
    model_file: Path
    card: ModelCard
    data: SiteData
    split: Split
    outcomes: list[Outcome]
    has_training_record: bool
    """Whether this machine knows the patients on whom the model was trained."""

    def figures(self) -> dict[str, Any]:
        names, thresholds = self.card.settings.classes, self.card.get_class_thresholds()
        counts, intervals = counts_of(self.outcomes, len(names)), intervals_of(self.outcomes, len(names), thresholds)
        if isinstance(counts, Confusion):
            particular = counts.details()
        else:
            particular = {
                "boxes": dict(zip(names, counts.truths.tolist(), strict=True)),
                "threshold": self.card.finished_threshold(),
                "thresholds": dict(zip(names, thresholds, strict=True)),
                "box_confusion": count_box_confusions(self.outcomes, thresholds).tolist(),
            }
        return {
            "format": EVALUATION_FORMAT,
            "model": describe_model(self.model_file, self.card, str(self.model_file)),
            "has_training_record": self.has_training_record,
            "split": self.split,
            "phantom": self.data.phantom,
            "frames": len(self.outcomes),
            "patients": len({one.frame.patient for one in self.outcomes}),
            "unlabelled_classes": [names[index] for index in self.data.unlabelled_classes],
            **particular,
            **compute_score_set(counts, names, thresholds),
            "intervals": intervals and intervals.model_dump(),
        }


def outcomes_as_in_a_run(model: ModelFile, site: SiteSettings, data: SiteData, split: Split) -> list[Outcome]:

    from fedcc.data.dataset import examples_of
    from fedcc.models.factory import load_network
    from fedcc.training.hardware import Hardware
    from fedcc.training.loop import Trainer

    settings = model.card.settings
    hardware = Hardware.of(site, use_float32=True)
    trainer = Trainer(load_network(model, site.backbone_weights), settings, hardware, ProgressLog(split))
    return drop_detections(trainer.detect(examples_of(data, split, settings)), data.unlabelled_classes)


def _as_in_prediction(runtime: Runtime, data: SiteData, split: Split) -> list[Outcome]:
    frames, outcomes = data.splits[split], []
    results = runtime.detect(masked(read_frame(frame.path, frame.index), data.overlay) for frame in frames)
    for frame, (_, found) in zip(progress(frames, "Scoring", "frames"), results, strict=True):
        boxes_xyxy = found.boxes_xyxy_px / np.tile([frame.width, frame.height], 2)
        kept = slice(1 if frame.is_plane else None)
        outcomes.append(Outcome(frame, Detections(boxes_xyxy, found.scores[kept], found.classes[kept])))
    return drop_detections(outcomes, data.unlabelled_classes)


def evaluate_site(model_file: Path, site: Path, settings: SiteSettings, split: Split) -> Evaluation:
    """A model file is scored by the code that its run used, and an exported model by the code that predicts."""
    model = Runtime(model_file) if is_onnx(model_file) else read_model(model_file)
    model.card.finished_threshold()
    if model.card.settings.task != "planes" and settings.data and not settings.patient_id and not settings.patient_csv:
        raise FedccError("a detector is scored on a site; name a site.yaml that says which patient a frame shows")
    data = load_job_data(settings, model.card.settings, [split])
    if model.card.settings.task != "planes":
        require_class_labels(data, model.card.settings.classes, SPLITS)
    directories = list_record_directories(site)
    has_record = refuse_trained_patients(directories, model.card.run_id, site_name(site), data, split)
    if isinstance(model, Runtime):
        outcomes = _as_in_prediction(model, data, split)
    else:
        outcomes = outcomes_as_in_a_run(model, settings, data, split)
    return Evaluation(model_file, model.card, data, split, outcomes, has_record)
