"""Failures that a user can cure."""

from enum import StrEnum


class ErrorKind(StrEnum):
    """All that the coordinator learns about a failure at a site."""

    SETTINGS = "settings"
    DATA = "data"
    CLASSES = "classes"
    CHANGED = "changed"
    TRAINED = "trained"
    BACKBONE = "backbone"
    VERSION = "version"
    PHANTOM = "phantom"
    TENSORS = "tensors"
    PATIENTS = "patients"
    SIZE = "size"
    REPLY = "reply"
    DIVERGED = "diverged"
    MEMORY = "memory"
    DISK = "disk"
    INTERNAL = "internal"


class FedccError(Exception):
    """A failure whose message names its cause and cure. The message may hold paths and patient ids: it stays local."""

    def __init__(self, message: str, kind: ErrorKind = ErrorKind.SETTINGS) -> None:
        super().__init__(message)
        self.kind = kind
