"""What a site keeps for itself: the audit trail, the details of its failures, and each run's model."""

import errno
import hashlib
import json
import os
import secrets
import shutil
import traceback
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from fedcc.atomic import write_atomically
from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.messages import Message, Request

AUDIT_FORMAT = 1


def error_kind(error: Exception) -> ErrorKind:
    if isinstance(error, FedccError):
        return error.kind
    if isinstance(error, OSError):
        return ErrorKind.DISK if error.errno in (errno.ENOSPC, errno.EDQUOT) else ErrorKind.DATA
    # torch reports an exhausted CPU as a plain RuntimeError, and an exhausted GPU as a subclass of it.
    if isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate memory" in str(error):
        return ErrorKind.MEMORY
    return ErrorKind.INTERNAL


def _scalars(value: Any) -> Any:
    """The reply with each histogram cut down to its sum."""
    if isinstance(value, dict):
        return {key: _scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        is_histogram = all(isinstance(item, int | float) for item in value)
        return {"bins": len(value), "sum": sum(value)} if is_histogram else [_scalars(item) for item in value]
    return value


@dataclass(frozen=True)
class SiteRecords:
    folder: Path

    @property
    def errors_file(self) -> Path:
        return self.folder / "errors.log"

    def subfolder(self, *names: str) -> Path:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder.joinpath(*names)

    def drop_features(self, run_id: str = "") -> None:
        """Delete the cached frames and features of one run, or of all."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder / "features" / run_id)

    def read_secret(self) -> bytes:
        """Random bytes that are made on first use and never leave the site."""
        file = self.subfolder("secret")
        with FileLock(self.subfolder("secret.lock")):
            if not file.exists():
                write_atomically(file, secrets.token_bytes(32), 0o600)
        return file.read_bytes()

    def _append(self, name: str, text: str) -> None:
        with self.subfolder(name).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())

    def log_error(self, task: str, error: Exception) -> None:
        details = "".join(traceback.format_exception(error))
        self._append(self.errors_file.name, f"{datetime.now(UTC).isoformat()} task {task!r}\n{details}\n")

    def audit(self, job: str, task: str, request: Request | None, message: Message) -> None:
        """Record a message before it is sent."""
        line = {
            "format": AUDIT_FORMAT,
            "time": datetime.now(UTC).isoformat(),
            "job": job,
            "run": request.run_id if request else None,
            "task": task,
            "round": request.round if request else None,
            "bytes": message.size,
            "sha256": hashlib.sha256(message.body.encode() + message.tensors).hexdigest(),
            "scalars": _scalars(json.loads(message.body)),
            "tensors": sorted(message.read_tensors()),
        }
        self._append("audit.jsonl", json.dumps(line) + "\n")
