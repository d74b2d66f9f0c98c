"""Testing a finished model at every site: the end of a training run, and the whole of an evaluation run."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from fedcc import __version__
from fedcc.errors import FedccError
from fedcc.federation.exchange import Answer, Exchange
from fedcc.federation.messages import Request, tally_from_wire
from fedcc.federation.replies import FinalReply
from fedcc.federation.run_folder import RunFolder, Status
from fedcc.federation.selection import pool, split_scores
from fedcc.inference.evaluate import describe_model
from fedcc.models.model_file import ModelCard, ModelFile, read_model
from fedcc.settings.job import FAULT_SETTINGS, JobSettings
from fedcc.training.confusion import Confusion

LIBRARIES = ("nvflare", "torch", "timm", "peft")


def card_results(card: ModelCard) -> dict[str, Any]:
    """What `metrics.json` says about the model, and about the coordinator's software."""
    return {
        **card.model_dump(include={"phantom", "masked", "settings", "backbone_sha256"}),
        "versions": {"fedcc": __version__, **{name: version(name) for name in LIBRARIES}},
    }


def ask_for_test(run_id: str, job: JobSettings, model: ModelFile, exchange: Exchange) -> dict[str, Answer[FinalReply]]:
    """Of the job's own settings, only those about absent sites count."""
    card = model.card
    settings = card.settings.model_copy(update=job.model_dump(include=set(FAULT_SETTINGS)))
    request = Request(run_id=run_id, settings=settings, round=0 if job.task == "evaluation" else card.round, card=card)
    return exchange.ask("test", FinalReply, request, model.tensors)


def final_results(card: ModelCard, answers: Mapping[str, Answer[FinalReply]]) -> dict[str, Any]:
    replies = {site: answer.reply for site, answer in answers.items()}
    counts: dict[str, Any] = {site: tally_from_wire(reply.tally) for site, reply in replies.items()}
    results = {
        "best_round": card.round,
        "test": split_scores(counts, card.settings.classes, card).model_dump(),
        "intervals": {site: reply.intervals and reply.intervals.model_dump() for site, reply in replies.items()},
    }
    pooled = pool(counts.values())
    if isinstance(pooled, Confusion):
        planes = {"sites": {site: one.details() for site, one in counts.items()}, "pooled": pooled.details()}
        probe = card.settings.probes[0]._asdict() if card.settings.plane_head == "linear" else None
        return results | {"planes": planes, "probe": probe}
    curves = {site: tally.precision_by_recall() for site, tally in counts.items()}
    return results | {
        "test_boxes": {
            site: None if len(tally.withheld) == len(tally.truths) else int(tally.truths.sum())
            for site, tally in counts.items()
        },
        "precision_recall": {"sites": curves, "pooled": pooled.precision_by_recall()},
    }


def run_evaluation(run_id: str, job: JobSettings, folder: RunFolder, exchange: Exchange) -> None:
    """Score the run folder's model."""
    if not folder.model_file.exists():
        raise FedccError(
            "an evaluation needs a model; give --model, or put model.safetensors in the job's server/config"
        )
    model = read_model(folder.model_file)
    card = model.card
    card.finished_threshold()
    answers = ask_for_test(run_id, job, model, exchange)
    sites = {site: {"test_frames": answer.reply.frames} for site, answer in answers.items()}
    name = folder.model_name_file.read_text("utf-8") if folder.model_name_file.exists() else folder.model_file.name
    results = {"model": describe_model(folder.model_file, card, name), "sites": sites, **final_results(card, answers)}
    folder.write_metrics(Status(status="finished"), {**exchange.describe(), **card_results(card), **results})
