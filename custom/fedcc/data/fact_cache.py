"""Remembers what decoding each file showed, so that only new and changed files are decoded again.

It holds paths, sizes and hashes, and no pixels. SQLite makes it safe against concurrent processes and kills.
A cache that cannot be used only costs time.
"""

import hashlib
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

READER_VERSION = 5
"""Part of the cache's name: raise it with any change to `Facts`, or to the pixels that a reader returns."""


class Facts(NamedTuple):
    stamp: str
    """The file's size and times when it was read."""
    width: int
    height: int
    frames: int
    digest: bytes
    """A hash of the decoded pixels. Empty for a constant frame, and for a file with several frames."""
    perceptual_hash: bytes = b""
    """Nearly equal for a resized or recompressed copy. Empty where `digest` is."""
    draft_mark: str = ""
    """The text chunk that marks a draft's PNG file."""


def stamp_of(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class FactCache:
    def __init__(self, root: Path) -> None:
        name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self.file = platformdirs.user_cache_path("fedcc") / "frames" / f"{name}-{READER_VERSION}.sqlite"
        self._warned = False

    def load(self) -> dict[str, Facts]:
        with self._survive_failure(), closing(self._connect()) as database:
            return {os.fsdecode(row[0]): Facts._make(row[1:]) for row in database.execute("SELECT * FROM facts")}
        return {}

    def store(self, facts: Sequence[tuple[str, Facts]]) -> None:
        with self._survive_failure(), closing(self._connect()) as database, database:
            rows = ((os.fsencode(path), *row) for path, row in facts)
            database.executemany(f"INSERT OR REPLACE INTO facts VALUES (?{', ?' * len(Facts._fields)})", rows)

    def _connect(self) -> sqlite3.Connection:
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.file.exists():
            self.file.touch(mode=0o600)
        database = sqlite3.connect(self.file, timeout=30)
        try:
            database.execute(f"CREATE TABLE IF NOT EXISTS facts (path PRIMARY KEY, {', '.join(Facts._fields)})")
        except sqlite3.Error:
            database.close()
            raise
        return database

    @contextmanager
    def _survive_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            if not self._warned:
                print(f"fedcc: the frame cache cannot be used, so every frame is decoded: {error}", file=sys.stderr)
            self._warned = True
        except sqlite3.DatabaseError:
            with suppress(OSError):
                self.file.unlink()
