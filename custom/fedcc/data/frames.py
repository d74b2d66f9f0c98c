"""Any supported file as grey frames: uint8, of shape (height, width)."""

import importlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import ModuleType

import numpy as np

from fedcc.data.calibration import Calibration
from fedcc.data.formats import SUPPORTED, format_of
from fedcc.data.limits import FrameTooLarge
from fedcc.errors import ErrorKind, FedccError

USUAL_FRAME_RATE = 25.0
_READERS = {"still": "stills", "dicom": "dicom", "clip": "clips"}


class UnreadableFrame(FedccError):
    def __init__(self, path: Path, reason: str, too_large: bool = False) -> None:
        super().__init__(f"{path}: {reason}", ErrorKind.DATA)
        self.path, self.reason, self.too_large = path, reason, too_large

    def __reduce__(self) -> tuple[type, tuple[Path, str, bool]]:
        return type(self), (self.path, self.reason, self.too_large)


def read_frame(path: Path, index: int = 0) -> np.ndarray:
    """One frame. To read many of a clip use `iter_frames`, since a clip is decoded from its start."""
    with closing(iter_frames(path, index)) as frames:
        for frame in frames:
            return frame
    raise UnreadableFrame(path, f"has no frame {index}")


def iter_frames(path: Path, start: int = 0) -> Generator[np.ndarray]:
    """The file's frames from `start` on, in constant memory. Raises UnreadableFrame, also part of the way through."""
    with reading(path):
        yield from _reader(path).iter_frames(path, start)


def frame_count(path: Path) -> int:
    """How many frames the file's header promises: for a progress bar. 0 if it does not say."""
    with reading(path):
        return _reader(path).frame_count(path)


def frame_rate(path: Path) -> float:
    """Frames a second as the header states them. If it has no usable figure, a scanner's usual rate."""
    with suppress(UnreadableFrame), reading(path):
        if format_of(path) != "still" and 0.1 <= (stated := _reader(path).frame_rate(path)) <= 500:
            return float(stated)
    return USUAL_FRAME_RATE


def calibrations(path: Path) -> list[Calibration]:
    """A scale that cannot be read is no scale, and costs the file nothing else."""
    with suppress(UnreadableFrame), reading(path):
        if format_of(path) == "dicom":
            return list(_reader(path).calibrations(path))
    return []


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Decoders fail on damaged files in every way there is. Turn each into one error that names the file."""
    try:
        yield
    except FrameTooLarge as error:
        raise UnreadableFrame(path, str(error), too_large=True) from None
    except MemoryError, ImportError, UnreadableFrame:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise UnreadableFrame(path, f"cannot be read: {reason}") from error


def _reader(path: Path) -> ModuleType:
    """Imported on first use: most sites need neither pydicom nor PyAV."""
    kind = format_of(path)
    if kind is None:
        path.stat()
        raise ValueError(f"it is not {SUPPORTED}")
    return importlib.import_module(f"fedcc.data.readers.{_READERS[kind]}")
