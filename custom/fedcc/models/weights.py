"""A backbone's pretrained weights: from a file or folder that the site names, this user's store, or the model hub."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from platformdirs import user_data_path
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fedcc.atomic import write_atomically
from fedcc.errors import ErrorKind, FedccError
from fedcc.models.tensors import Tensors, tensors_sha256
from fedcc.settings.backbones import BACKBONES, FETAL
from fedcc.settings.job import ModelSettings

HUB_FILE = "model.safetensors"
BACKBONE_FORMAT = 1


def hub_weights_file(backbone: str) -> Path:
    """The published weights at their pinned revision. The hub is contacted only if its local cache lacks them.

    Earlier releases cached `main`, which still serves: a run compares the hashes of its sites' weights.
    """
    repo, revision = BACKBONES[backbone].hub_repo, BACKBONES[backbone].hub_revision
    assert repo is not None
    for cached_revision in (revision, "main"):
        if isinstance(cached := try_to_load_from_cache(repo, HUB_FILE, revision=cached_revision), str):
            return Path(cached)
    try:
        return Path(hf_hub_download(repo, HUB_FILE, revision=revision))
    except Exception as error:  # the hub client's failures share no base class
        raise FedccError(
            f"cannot download {repo} from the model hub ({error}). Copy its {HUB_FILE} to this machine, and run "
            f"`fedcc convert {backbone} FILE`",
            ErrorKind.BACKBONE,
        ) from error


def stored_file(backbone: str, folder: Path | None = None) -> Path:
    """A backbone's file in a folder, or else in this user's store."""
    return (folder or user_data_path("fedcc") / "backbones") / f"{backbone}.safetensors"


def find_weights(backbone: str, place: Path | None) -> Path:
    if place and not place.is_dir():
        if BACKBONES[backbone].family != "cnn" or "patch_embed.proj.weight" not in read_weights_file(place).tensors:
            return place
        # A site that names a transformer's file can still run a CNN's job, with weights from beside it or as usual.
        place = place.parent if stored_file(backbone, place.parent).exists() else None
    record, file = BACKBONES[backbone], stored_file(backbone, place)
    if file.exists():
        return file
    if record.hub_repo and not record.needs_converting:
        return hub_weights_file(backbone)
    if backbone.endswith(FETAL):
        cure = (
            f"Name `fedcc pretrain`'s folder as `backbone_weights` in site.yaml, or run `fedcc convert {backbone} FILE`"
        )
    elif record.hub_repo:
        cure = f"Run `fedcc convert {backbone}` once"
    else:
        cure = f"Get the checkpoint from {record.source}, and run `fedcc convert {backbone} FILE` once"
    raise FedccError(f"no weights for {backbone}: {file} is missing. {cure}", ErrorKind.BACKBONE)


class Pretrained(NamedTuple):
    tensors: Tensors
    sha256: str
    backbone: str | None = None
    """The name in a file that FedCC wrote."""


@lru_cache(maxsize=2)
def _read(file: Path, changed_ns: int) -> Pretrained:
    """Reading and hashing would otherwise be most of a short round's overhead."""
    with safe_open(file, "numpy") as opened:
        metadata = opened.metadata() or {}
        if metadata.get("fedcc_backbone_format", "1") != str(BACKBONE_FORMAT):
            raise FedccError(f"{file}: this backbone file needs a newer FedCC; upgrade it", ErrorKind.BACKBONE)
        # `fedcc convert` drops BatchNorm's counters, and its file must have the same hash as the published one.
        names = [name for name in opened.keys() if not name.endswith(".num_batches_tracked")]  # noqa: SIM118
        tensors = {name: opened.get_tensor(name) for name in names}
    return Pretrained(tensors, tensors_sha256(tensors), metadata.get("fedcc_backbone"))


def read_weights_file(file: Path) -> Pretrained:
    try:
        return _read(file.resolve(), file.stat().st_ctime_ns)
    except (OSError, SafetensorError, TypeError) as error:
        message = f"{file}: not a float32 safetensors file ({error}). Name a file that `fedcc convert` wrote"
        raise FedccError(message, ErrorKind.BACKBONE) from error


def read_backbone_weights(backbone: str, place: Path | None) -> Pretrained:
    """Backbones of one shape are never taken for each other: a file that FedCC wrote says which it is."""
    file = find_weights(backbone, place)
    weights = read_weights_file(file)
    if weights.backbone not in (backbone, None):
        message = f"{file} holds {weights.backbone}, not {backbone}; use `--set backbone={weights.backbone}`"
        raise FedccError(f"{message}, or name a folder with {backbone}.safetensors", ErrorKind.BACKBONE)
    if weights.backbone is None and not BACKBONES[backbone].hub_repo:
        message = f"{file} does not say that it holds {backbone}; if it does, run `fedcc convert {backbone} FILE`"
        raise FedccError(message, ErrorKind.BACKBONE)
    return weights


def held_backbones(place: Path | None) -> list[str]:
    """Those that the file says it holds, or that the folder or this user's store has files of."""
    if place and not place.is_dir():
        return [name for name in [read_weights_file(place).backbone] if name in BACKBONES]
    return [name for name in BACKBONES if stored_file(name, place).exists()]


def starting_weights(settings: ModelSettings, place: Path | None) -> Pretrained:
    """None at all for a model that the job asks to train from scratch."""
    return (
        read_backbone_weights(settings.backbone, place) if settings.pretrained else Pretrained({}, tensors_sha256({}))
    )


def write_backbone(file: Path, backbone: str, tensors: Tensors) -> None:
    metadata = {"fedcc_backbone_format": str(BACKBONE_FORMAT), "fedcc_backbone": backbone}
    write_atomically(file, save(dict(tensors), {**metadata, "licence": BACKBONES[backbone].licence}))
