"""A training run from end to end: check the sites, train and validate each round, choose, test once."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from statistics import fmean
from typing import Any

from fedcc.federation.aggregation import federated_average
from fedcc.federation.exchange import Answer, Exchange, RunError, agree_on_phantom
from fedcc.federation.final_test import ask_for_test, card_results, final_results
from fedcc.federation.history import History, Progress, RoundRecord, refuse_changes
from fedcc.federation.messages import Request
from fedcc.federation.plausibility import UpdateBounds
from fedcc.federation.replies import MIN_SCORED_PATIENTS, CheckReply, ScoreReply, TrainReply
from fedcc.federation.run_folder import RunFolder, Status
from fedcc.federation.selection import ClassifierScores, best_round, get_default_min_score, pool
from fedcc.models.factory import create_network, parameter_counts
from fedcc.models.model_file import ModelCard, ModelFile, read_model
from fedcc.models.network import Network
from fedcc.models.probes import keep_probe
from fedcc.models.tensors import tensor_kind
from fedcc.report.board import Board
from fedcc.report.tables import score_columns
from fedcc.settings.job import JobSettings
from fedcc.training.evaluation import Counts

log = logging.getLogger(__name__)


def agree_on_backbone(hashes: Mapping[str, str]) -> str:
    (usual, _), *others = Counter(hashes.values()).most_common()
    if others:
        odd = ", ".join(f"{site} ({sha[:12]})" for site, sha in hashes.items() if sha != usual)
        rest = ", ".join(site for site, sha in hashes.items() if sha == usual)
        raise RunError(f"the backbone hash of {odd} differs from that of {rest} ({usual[:12]}); use the same weights")
    return usual


class LowScoreError(RunError):
    """The run trained to its end, and its best model is of no use."""


class TrainingRun:
    def __init__(self, run_id: str, settings: JobSettings, folder: RunFolder, exchange: Exchange) -> None:
        self._run_id, self._settings, self._folder, self._exchange = run_id, settings, folder, exchange
        self._board = Board(folder.path / "tensorboard")
        self._history = History.read(folder)
        self._results: dict[str, Any] = {}
        self._other_tasks: list[Mapping[str, Answer[Any]]] = []

    def _request(self, round_: int, card: ModelCard | None) -> Request:
        return Request(run_id=self._run_id, settings=self._settings, round=round_, card=card)

    def _publish(self, status: str = "running", **results: Any) -> None:
        self._results |= {**results, "rounds": self._history.as_metrics()}
        self._board.show(self._results["rounds"])
        self._folder.write_metrics(Status.model_validate({"status": status}), self._results)

    def run(self) -> None:
        card = self._check()
        start = create_network(self._settings, None, self._settings.seed)
        self._publish(parameters=parameter_counts(start, self._settings))
        seeded = {name: value for name, value in start.shared_tensors().items() if tensor_kind(name) != "backbone"}
        model = self._history.latest or ModelFile(card, seeded)
        for round_ in range(model.card.round + 1, self._settings.rounds + 1):
            if self._out_of_patience():
                log.info("Stopping early: validation has not improved for %d rounds", self._settings.patience)
                break
            model = self._train(round_, model, start)
        answers = self._exchange.ask("validate", ScoreReply, self._request(model.card.round, model.card), model.tensors)
        self._other_tasks.append(answers)
        self._history.add_validation(
            {site: answer.reply.tally for site, answer in answers.items()}, self._settings.classes
        )
        self._publish()
        self._test()

    def _candidates(self) -> dict[int, dict[str, Counts]]:
        """The validations of the rounds that may be chosen."""
        settings, validated = self._settings, self._history.tallies.items()
        return {at: counts for at, counts in validated if settings.choose_head_rounds or not settings.head_only(at)}

    def _out_of_patience(self) -> bool:
        patience, validated = self._settings.patience, self._candidates()
        return bool(patience and validated and max(validated) - best_round(validated, earliest=True) >= patience)

    def _check(self) -> ModelCard:
        """Hear every site before any training, and settle the settings in force."""
        answers = self._exchange.ask("check", CheckReply, self._request(len(self._history.rounds), None), {})
        self._other_tasks.append(answers)
        checks = {site: answer.reply for site, answer in answers.items()}
        phantom = agree_on_phantom({site: check.phantom for site, check in checks.items()})
        backbone = agree_on_backbone({site: check.backbone_sha256 for site, check in checks.items()})
        if not any(check.val_boxes for check in checks.values()):
            raise RunError(
                "no site can send a validation score, so no model could be chosen; a class of the job needs labels in "
                f"a site's val split, and of {MIN_SCORED_PATIENTS} patients in a federated run"
            )
        if phantom:
            demo = ", ".join(f"{name}={value}" for name, value in self._settings.demo.items())
            log.info("PHANTOM run: every site has synthetic frames.%s", f" Demo settings: {demo}" if demo else "")
        self._settings = settings = self._settings.for_data(phantom)
        for index, name in enumerate(settings.classes):
            if all(index in check.unlabelled_classes for check in checks.values()):
                raise RunError(f"every site lists {name} under `unlabelled_classes`; remove it from `classes`")
        masked = any(check.masked for check in checks.values())
        card = ModelCard(
            settings=settings, backbone_sha256=backbone, phantom=phantom, masked=masked, round=0, run_id=self._run_id
        )

        if latest := self._history.latest:
            refuse_changes(latest.card.settings, settings)
            before = latest.card.phantom, latest.card.backbone_sha256, self._history.members
            if before != (phantom, backbone, sorted(self._exchange.sites)):
                raise RunError("cannot resume with other sites, another backbone or another kind of data")
            if any(bool(record.bytes_up) != self._exchange.on_wire for record in self._history.rounds):
                raise RunError(f"cannot resume: the run's checkpoints are not {self._exchange.mode}; start a new run")
            log.info("Resuming after round %d", latest.card.round)
        counts = {"train_frames", "val_frames", "test_frames"}
        sites = {site: check.model_dump(include=counts) for site, check in checks.items()}
        for site, check in checks.items():
            names = enumerate(settings.classes)
            sites[site]["unlabelled_classes"] = [name for index, name in names if index in check.unlabelled_classes]
        self._publish(**self._exchange.describe(), **card_results(card), sites=sites)
        return card

    def _train(self, round_: int, model: ModelFile, network: Network) -> ModelFile:
        started = time.monotonic()
        frame_counts = {site: counts["train_frames"] for site, counts in self._results["sites"].items()}
        bounds = UpdateBounds(
            network, self._settings, round_, model.tensors, frame_counts if self._exchange.on_wire else None
        )
        request = self._request(round_, model.card)
        answers = self._exchange.ask("train", TrainReply, request, model.tensors, bounds.find_violation)
        frames = {site: answer.reply.frames for site, answer in answers.items()}
        tensors = federated_average([answer.tensors for answer in answers.values()], list(frames.values()))
        record = RoundRecord(
            round=round_,
            seconds=round(time.monotonic() - started, 2),
            bytes_up=max(answer.bytes_up for answer in answers.values()),
            bytes_down=max(answer.bytes_down for answer in answers.values()),
            loss=fmean([answer.reply.loss for answer in answers.values()], list(frames.values())),
            sites=frames,
            site_seconds={site: answer.reply.seconds for site, answer in answers.items()},
        )
        val = {site: answer.reply.val for site, answer in answers.items() if answer.reply.val and round_ > 1}
        progress = Progress(members=sorted(self._exchange.sites), record=record, previous_val=val)
        checkpoint = ModelFile(model.card.model_copy(update={"round": round_}), tensors, progress.model_dump_json())
        checkpoint.write(self._folder.checkpoint_file(round_))
        self._history.add(checkpoint)
        self._publish()
        log.info("%s", self._progress_line(record))
        return checkpoint

    def _progress_line(self, record: RoundRecord) -> str:
        rounds, head_only = self._settings.rounds, self._settings.head_only(record.round)
        parts = [f"Round {record.round}/{rounds}{' (head only)' if head_only else ''}: loss {record.loss:.2f}"]
        if record.round - 1 in self._history.val:
            title, score = self._get_validation_score(record.round - 1)
            parts.append(f"round {record.round - 1} val {title} {score:.3f}")
        parts.append(f"{len(record.sites)}/{len(self._exchange.sites)} sites, {record.seconds:.0f} s")
        # A round of the head alone says nothing about the far longer rounds after it.
        alike = sum(self._settings.head_only(later) == head_only for later in range(record.round + 1, rounds + 1))
        if alike and not (head_only and record.round == 1):  # which also computed the features
            left = timedelta(seconds=round(record.seconds * alike))
            parts.append(f"about {left} left{' of head rounds' if head_only else ''}")
        return ", ".join(parts)

    def _get_validation_score(self, round_: int) -> tuple[str, float]:
        """The title and pooled value of the task's headline score."""
        key, title = next(iter(score_columns(self._settings.task).items()))
        return title, getattr(self._history.val[round_].pooled, key) or 0

    def _refuse_low_score(self, round_: int) -> None:
        (title, score), min_score = self._get_validation_score(round_), self._settings.min_validation_score
        if min_score is None:
            min_score = get_default_min_score(pool(self._history.tallies[round_].values()))
        if score < min_score:
            self._publish(best_round=round_)
            raise LowScoreError(
                f"the model learned too little: its best validation {title} is {score:.3f}, and `min_validation_score` "
                f"is {min_score:.3f}. Likely causes: labels that do not fit their frames, an overlay over the target "
                "(`fedcc check` shows both), a wrong `learning_rate`, or too few `rounds`, frames or pixels. The "
                "checkpoints and report.html are kept; to accept the model, resume with --set min_validation_score=0"
            )

    def _test(self) -> None:
        best = best_round(self._candidates())
        self._refuse_low_score(best)
        val, checkpoint = self._history.val[best], read_model(self._folder.checkpoint_file(best))
        if isinstance(val, ClassifierScores):
            checkpoint, threshold, thresholds = keep_probe(checkpoint, val.probe), 0.0, None
        else:
            threshold, thresholds = val.threshold, tuple(val.thresholds.values())
        changes = {"threshold": threshold, "thresholds": thresholds, "run_id": self._run_id}
        model = ModelFile(checkpoint.card.model_copy(update=changes), checkpoint.tensors)
        answers = ask_for_test(self._run_id, self._settings, model, self._exchange)
        model.write(self._folder.model_file)
        self._publish("finished", **final_results(model.card, answers), bytes=self._bytes(answers))

    def _bytes(self, test: Mapping[str, Answer[Any]]) -> dict[str, int]:
        """Each way, over all the run's tasks, counting each for its largest site."""
        return {
            way: sum(getattr(record, f"bytes_{way}") for record in self._history.rounds)
            + sum(max(getattr(one, f"bytes_{way}") for one in task.values()) for task in [*self._other_tasks, test])
            for way in ("up", "down")
        }
