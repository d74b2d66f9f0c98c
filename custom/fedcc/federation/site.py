"""A site's answer to each task. Nothing is kept in memory from one task to the next."""

import hmac
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from fedcc.data.dataset import examples_of
from fedcc.data.job_data import load_job_data, require_class_labels
from fedcc.data.records import SPLITS, SiteData, Split
from fedcc.data.statistics import site_statistics
from fedcc.data.training_record import (
    RECORD_DIRECTORY,
    TrainingRecord,
    get_user_record_directory,
    refuse_trained_patients,
    verify_fingerprint,
    write_record,
)
from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.disclosure import SplitDisclosure, count_class_patients, count_patients, get_min_interval_patients
from fedcc.federation.gate import get_shared_shapes, permit_update
from fedcc.federation.messages import Message, Request
from fedcc.federation.replies import (
    MIN_SCORED_PATIENTS,
    CheckReply,
    FinalReply,
    ScoreReply,
    StatisticsReply,
    TrainReply,
)
from fedcc.federation.site_records import SiteRecords
from fedcc.federation.turn import Turn
from fedcc.models.factory import create_network, load_network
from fedcc.models.model_file import ModelCard, ModelFile
from fedcc.models.tensors import Tensors, tensor_fault, tensors_sha256
from fedcc.models.weights import starting_weights
from fedcc.settings.job import FAULT_SETTINGS, JobSettings
from fedcc.settings.site import SiteSettings
from fedcc.training.evaluation import Outcome
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Progress, Trainer


def _dump_training_settings(settings: JobSettings) -> str:
    return settings.model_dump_json(exclude=set(FAULT_SETTINGS))


def _verify_model(request: Request, tensors: Tensors) -> ModelCard:
    """Before anything is built, so that a model takes no more memory than its message did."""
    card = request.card
    if card is None or _dump_training_settings(card.settings) != _dump_training_settings(request.settings):
        raise FedccError("the task came without a model of its own settings", ErrorKind.REPLY)
    shapes = get_shared_shapes(request.settings)
    # In round 1 the server leaves out the pretrained tensors, which it does not have.
    expected = {name: shapes[name] for name in shapes if card.round or name in tensors or name.startswith("head.")}
    if fault := tensor_fault(tensors, expected):
        raise FedccError(f"the model {fault}; use the same FedCC version everywhere", ErrorKind.VERSION)
    return card


@dataclass(frozen=True)
class Site:
    name: str
    settings: SiteSettings
    records: SiteRecords
    progress: Progress
    federated: bool = True
    """False in a pooled or single-site run, where nothing leaves and the policy has no say."""
    provisioned: bool = False
    """A provisioned site keeps a secret and its training records in its kit."""

    def answer(self, task: str, request: Request, tensors: Tensors) -> Message:
        match task:
            case "check":
                return Message.of(self._check(request))
            case "statistics":
                data = self._load_data(request, SPLITS, is_first_task=True)
                self._write_record(request, data, is_training=False)
                statistics = site_statistics(data, max(MIN_SCORED_PATIENTS, self.settings.share.min_patients))
                return Message.of(StatisticsReply(phantom=data.phantom, statistics=statistics))
            case "train":
                data = self.load_training_data(request)
                with self.turn(request, tensors) as turn:
                    val = turn.validate_received(data)
                    loss, update = turn.train(examples_of(data, "train", request.settings))
                    return Message.of(self.build_train_reply(request, data, loss, val, turn.seconds), update)
            case "validate":
                data = self._load_data(request, ("val",))
                with self.turn(request, tensors) as turn:
                    outcomes = turn.detect(data, "val")
                return Message.of(ScoreReply(tally=self._disclose(request, data, "val").build_tallies(outcomes)))
            case "test" if request.card:
                reply = self._test(request, request.card, tensors)
                file = self.records.subfolder("models", f"{request.run_id}.safetensors")
                ModelFile(request.card, tensors).write(file)
                self.records.drop_features(request.run_id)
                return Message.of(reply)
        raise FedccError(f"unknown task {task!r}", ErrorKind.REPLY)

    def _get_record_directory(self) -> Path:
        return self.records.subfolder(RECORD_DIRECTORY) if self.provisioned else get_user_record_directory()

    def _write_record(self, request: Request, data: SiteData, is_training: bool) -> None:
        write_record(self._get_record_directory(), request.run_id, self.name, TrainingRecord.build(data, is_training))

    def _load_data(self, request: Request, splits: Sequence[Split], is_first_task: bool = False) -> SiteData:
        """Until a run has a result from this site, its data may change, as when a mistake in it is corrected."""
        phantom = self.settings.phantom is not None
        if phantom and self.federated and not self.settings.share.phantom:
            raise FedccError("site.yaml names the phantom; give it `data`, or set `share.phantom`", ErrorKind.PHANTOM)
        if request.card and request.card.phantom != phantom:
            raise FedccError("phantom and real sites cannot share a run", ErrorKind.PHANTOM)
        data = load_job_data(self.settings, request.settings.for_data(phantom), splits)
        if not is_first_task:
            verify_fingerprint(self._get_record_directory(), request.run_id, self.name, data)
        return data

    def _permit_training(self, settings: JobSettings, data: SiteData) -> None:
        require_class_labels(data, settings.classes, ("train",))
        if self.federated:
            class_patient_counts = count_class_patients(data, "train", len(settings.classes))
            permit_update(settings, count_patients(data.splits["train"]), class_patient_counts, self.settings.share)

    def load_training_data(self, request: Request) -> SiteData:
        """The data of a `train` task, which is recorded before any training on it."""
        data = self._load_data(request, ("train", "val"), is_first_task=request.round == 1)
        self._permit_training(request.settings, data)
        self._write_record(request, data, is_training=True)
        return data

    def _disclose(self, request: Request, data: SiteData, split: Split) -> SplitDisclosure:
        class_count = len(request.settings.for_data(data.phantom).classes)
        if not self.federated:
            return SplitDisclosure(data, split, class_count, 1, MIN_SCORED_PATIENTS)
        return SplitDisclosure(data, split, class_count, MIN_SCORED_PATIENTS, get_min_interval_patients(self.settings))

    def build_train_reply(
        self, request: Request, data: SiteData, loss: float, val: Sequence[Outcome] | None, seconds: float
    ) -> TrainReply:
        """The counts are those of the whole training split, since every epoch draws all of it."""
        return TrainReply(
            frames=len(data.splits["train"]),
            patients=count_patients(data.splits["train"]),
            class_patients=count_class_patients(data, "train", len(request.settings.classes)),
            loss=loss,
            seconds=seconds,
            val=None if val is None else self._disclose(request, data, "val").build_tallies(val),
        )

    def _check(self, request: Request) -> CheckReply:
        """`request.round` is that of the run's latest checkpoint."""
        data = self._load_data(request, SPLITS, is_first_task=request.round == 0)
        settings = request.settings.for_data(data.phantom)
        self._permit_training(settings, data)
        Hardware.of(self.settings)
        weights = starting_weights(settings, self.settings.backbone_weights)
        create_network(settings, weights.tensors)
        val, test = self._disclose(request, data, "val"), self._disclose(request, data, "test")
        return CheckReply(
            backbone_sha256=weights.sha256,
            phantom=data.phantom,
            masked=bool(data.overlay),
            train_frames=len(data.splits["train"]),
            val_frames=val.count_frames(),
            test_frames=test.count_frames(),
            val_boxes=val.count_labels(),
            unlabelled_classes=list(data.unlabelled_classes),
        )

    def _test(self, request: Request, card: ModelCard, tensors: Tensors) -> FinalReply:
        thresholds, is_evaluation = card.get_class_thresholds(), request.round == 0
        data = self._load_data(request, ("test",), is_first_task=is_evaluation)
        if request.settings.task != "planes":
            require_class_labels(data, request.settings.classes, SPLITS)
        directories = {self._get_record_directory(), get_user_record_directory()}
        refuse_trained_patients(directories, card.run_id, self.name, data, "test")
        if is_evaluation and request.run_id != card.run_id:
            self._write_record(request, data, is_training=False)
        with self.turn(request, tensors, use_float32=True) as turn:  # as `predict` computes, on any hardware
            outcomes = turn.detect(data, "test")
        test = self._disclose(request, data, "test")
        intervals = test.compute_intervals(outcomes, thresholds)
        return FinalReply(tally=test.build_tallies(outcomes), frames=test.count_frames(), intervals=intervals)

    def _derive_seed(self, request: Request, tensors: Tensors) -> list[int]:
        """With the secret, the server can neither predict the draws nor hold them fixed while it varies a task."""
        seed = [request.settings.seed, zlib.crc32(self.name.encode())]
        if not self.provisioned:
            return seed
        task = f"{_dump_training_settings(request.settings)} {tensors_sha256(tensors)}"
        return [*seed, int.from_bytes(hmac.digest(self.records.read_secret(), task.encode(), "sha256"))]

    @contextmanager
    def turn(self, request: Request, tensors: Tensors, use_float32: bool = False) -> Iterator[Turn]:
        card = _verify_model(request, tensors)
        hardware = Hardware.of(self.settings, use_float32)
        model = load_network(ModelFile(card, tensors), self.settings.backbone_weights)
        trainer = Trainer(model, request.settings, hardware, self.progress)
        features, seed = self.records.subfolder("features", request.run_id), self._derive_seed(request, tensors)
        # Sites of one run that share a machine take turns with all its cores: side by side, the largest site would
        # finish alone on a fraction of them. A site that is given `threads` has its own cores and waits for no one.
        lock = f"{request.run_id}-{self.name if self.settings.threads else hardware.device}.lock"
        with FileLock(user_cache_path("fedcc") / "turns" / lock):
            yield Turn(self.name, trainer, request.round, features, seed)
