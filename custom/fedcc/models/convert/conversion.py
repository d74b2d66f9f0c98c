"""From a publisher's checkpoint to the tensors of a backbone file, proved by loading them."""

from pathlib import Path

from timm.layers import resample_abs_pos_embed

from fedcc.errors import FedccError
from fedcc.models.convert.checkpoint import read_checkpoint
from fedcc.models.convert.layouts import layout_of
from fedcc.models.factory import create_network
from fedcc.models.tensors import Tensors
from fedcc.settings.job import ModelSettings

DINOV2_SIDE, DINOV2_TRAINING_SIDE = 37, 16
"""The published weights have positions for 518 px, and those of a training run for 224 px."""


def convert_checkpoint(backbone: str, file: Path) -> tuple[str, Tensors]:
    """The name of the file's layout, and its backbone's tensors."""
    state = read_checkpoint(file)
    layout = layout_of(state)
    state = layout.convert(state)
    positions = state.get("pos_embed")
    if (
        backbone.startswith("dinov2")
        and positions is not None
        and positions.shape[1:-1] == (1 + DINOV2_TRAINING_SIDE**2,)
    ):
        state["pos_embed"] = resample_abs_pos_embed(positions, [DINOV2_SIDE] * 2)
    tensors = {name: tensor.contiguous().numpy() for name, tensor in state.items()}
    try:
        create_network(ModelSettings(backbone=backbone, blocks=1), tensors)
    except FedccError as error:
        raise FedccError(f"{file}, read in the layout of {layout.name}: {error}") from None
    return layout.name, tensors
