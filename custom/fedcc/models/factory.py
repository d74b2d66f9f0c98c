"""The model that a job's settings, or a model file, describe."""

from math import prod
from pathlib import Path

from fedcc.errors import ErrorKind, FedccError
from fedcc.models.classifier import Classifier
from fedcc.models.detector import Detector, PyramidDetector
from fedcc.models.model_file import ModelFile
from fedcc.models.tensors import Tensors
from fedcc.models.weights import starting_weights
from fedcc.models.yolo import YoloDetector
from fedcc.settings.job import ModelSettings

AnyNetwork = Detector | PyramidDetector | YoloDetector | Classifier


def create_network(settings: ModelSettings, backbone_weights: Tensors | None, seed: int = 0) -> AnyNetwork:
    """Without `backbone_weights`, the backbone has shapes but no meaning."""
    if settings.record.family == "yolo":
        return YoloDetector(settings, backbone_weights, seed)
    if settings.task == "planes":
        return Classifier(settings, backbone_weights, seed)
    return (PyramidDetector if settings.neck == "pyramid" else Detector)(settings, backbone_weights, seed)


def load_network(model: ModelFile, backbone_place: Path | None) -> AnyNetwork:
    """A stored or received model, on this machine's copy of its backbone."""
    card = model.card
    weights = starting_weights(card.settings, backbone_place)
    if weights.sha256 != card.backbone_sha256:
        message = "the backbone weights here differ from the model's; name the file that it was trained with"
        raise FedccError(f"{message} as `backbone_weights` in site.yaml", ErrorKind.BACKBONE)
    network = create_network(card.settings, weights.tensors, card.settings.seed)
    # The server has no backbone, so a run that trains the backbone starts from the site's own copy.
    network.load_shared(model.tensors if card.round else {**network.shared_tensors(), **model.tensors})
    return network


def parameter_counts(network: AnyNetwork, settings: ModelSettings) -> dict[str, int]:
    """The numbers that the job trains, those that it shares, and those that it would share if it trained them all."""
    full = create_network(settings.model_copy(update={"adaptation": "full"}), None)
    shared = {name: sum(map(prod, one.shared_shapes().values())) for name, one in (("shared", network), ("full", full))}
    return {"trainable": sum(one.numel() for one in network.parameters() if one.requires_grad), **shared}
