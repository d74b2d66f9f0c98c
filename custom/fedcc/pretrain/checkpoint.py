"""`checkpoint.safetensors`: all that a killed run needs to go on as if nothing had happened."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fedcc.atomic import write_atomically
from fedcc.errors import FedccError
from fedcc.pretrain.distiller import StepReport
from fedcc.settings.base import Settings
from fedcc.settings.pretrain import PretrainSettings

CHECKPOINT_FORMAT = 1


class Identity(Settings):
    """What must stay the same when a run goes on."""

    settings: PretrainSettings
    frames: str
    starting_weights: str
    """Both are hashes."""


def write_checkpoint(
    file: Path, identity: Identity, state: Mapping[str, torch.Tensor], history: Sequence[StepReport]
) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    metadata = {"fedcc_pretrain_format": str(CHECKPOINT_FORMAT), "identity": identity.model_dump_json()}
    write_atomically(file, save(tensors | {"history": torch.tensor(history)}, metadata))


def restore(file: Path, identity: Identity, state: Mapping[str, torch.Tensor]) -> list[StepReport]:
    """Fill `state` in place, and return the steps so far."""
    try:
        with safe_open(file, "pt") as opened:
            metadata = opened.metadata() or {}
            if metadata.get("fedcc_pretrain_format") != str(CHECKPOINT_FORMAT):
                raise FedccError(f"{file}: of a newer FedCC, or no pretraining checkpoint; upgrade, or change --out")
            before = Identity.model_validate_json(metadata["identity"])
            changes = [
                f"{name} was {value}" for name, value in before.settings if value != getattr(identity.settings, name)
            ]
            changes += [
                f"the {name.replace('_', ' ')} differ"
                for name, value in before
                if name != "settings" and value != getattr(identity, name)
            ]
            if changes:
                raise FedccError(f"{file.parent} holds another run: {'; '.join(changes)}. Undo that, or change --out")
            for name, tensor in state.items():
                tensor.copy_(opened.get_tensor(name))
            return [StepReport(*row) for row in opened.get_tensor("history").tolist()]
    except SafetensorError as error:
        raise FedccError(f"{file}: damaged ({error}); restore it, or delete it to start again") from None
