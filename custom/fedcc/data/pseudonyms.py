"""Pseudonyms: keyed hashes, so that a patient always gets the same one and nobody without the key can test an id."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from fedcc.data.patients import patient_key
from fedcc.errors import FedccError

PATIENT_PATTERN = "P[0-9a-f]{12}"
"""The `patient_id` for frames that are named by pseudonym."""

_KEY_BYTES = 32


@dataclass(frozen=True)
class Pseudonyms:
    key: bytes = field(repr=False)

    def patient(self, patient_id: str) -> str:
        return "P" + self._hash(b"patient " + patient_key(patient_id).encode(errors="surrogatepass"))[:12]

    def clip(self, content_digest: bytes) -> str:
        """From the clip's content, since its name may be the patient's."""
        return self._hash(b"clip " + content_digest)[:8]

    def _hash(self, message: bytes) -> str:
        return hmac.new(self.key, message, "sha256").hexdigest()


def default_key_file() -> Path:
    return platformdirs.user_config_path("fedcc") / "pseudonym.key"


def create_key(file: Path) -> None:
    """Private, whole or absent, and never in place of a key that another process has just made."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as partial:
        partial.write(secrets.token_hex(_KEY_BYTES) + "\n")
        partial.flush()
        os.fsync(partial.fileno())
        with suppress(FileExistsError):
            os.link(partial.name, file)


def load_pseudonyms(file: Path) -> Pseudonyms:
    with suppress(ValueError), file.open(encoding="utf-8-sig") as stream:
        key = bytes.fromhex(stream.read(1000))
        if len(key) == _KEY_BYTES:
            return Pseudonyms(key)
    raise FedccError(f"{file}: is no pseudonym key, which is {2 * _KEY_BYTES} hex digits; restore it from a backup")
