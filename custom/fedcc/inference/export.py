"""A model file as ONNX. Each is converted once on a machine, so that later predictions need not load torch."""

import gc
import hashlib
import os
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from fedcc import __version__
from fedcc.atomic import make_private_directory, write_atomically
from fedcc.inference.onnx_file import ONNX_FORMAT, check_hash
from fedcc.models.model_file import ModelFile, read_model
from fedcc.models.tensors import tensors_sha256

KEPT_CONVERSIONS = 8


def get_conversion_file(model: ModelFile) -> Path:
    """Where this user's cache holds the model's ONNX file, once it is converted."""
    model.card.finished_threshold()
    key = f"{__version__} {ONNX_FORMAT} {model.card.model_dump_json()} {tensors_sha256(model.tensors)}"
    return user_cache_path("fedcc") / "onnx" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.onnx"


def _write_conversion(model: ModelFile, backbone_file: Path | None, file: Path) -> None:
    gc.disable()  # its passes over the imported modules and the traced graph would add a quarter to the time
    try:
        from fedcc.inference.graph import to_onnx

        write_atomically(file, to_onnx(model, backbone_file), mode=0o600)
    finally:
        gc.enable()
    for old in sorted(file.parent.glob("*.onnx"), key=lambda one: one.stat().st_mtime)[:-KEPT_CONVERSIONS]:
        old.unlink(missing_ok=True)


def converted(model_file: Path, backbone_file: Path | None) -> Path:
    """The model's ONNX file in this user's cache. A cached file without a valid hash is converted again."""
    model = read_model(model_file)
    file = get_conversion_file(model)

    def is_valid() -> bool:
        return file.exists() and check_hash(file.read_bytes()) == "valid"

    if is_valid():
        return file
    if file.exists():
        print(f"The cached conversion {file} is damaged. Converting the model again.", file=sys.stderr)
    else:
        print("Preparing the model, once on this machine.", file=sys.stderr)
    make_private_directory(file.parent)
    with FileLock(file.parent.with_suffix(".lock")):  # another process may be converting the same model
        if not is_valid():
            _write_conversion(model, backbone_file, file)
    return file


def start_background_conversion(model_file: Path, backbone_file: Path | None) -> None:
    """Run `converted` in a process that may outlive this one. If it fails, the next `converted` reports why."""
    command = [sys.executable, "-P", "-m", __name__, *(str(file) for file in (model_file, backbone_file) if file)]
    redirections = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_RDWR, 0) for descriptor in range(3)]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=redirections, setpgroup=0)


if __name__ == "__main__":
    converted(Path(sys.argv[1]), next(map(Path, sys.argv[2:]), None))
