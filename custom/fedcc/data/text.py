"""Reads a user's text file, or records why it cannot be read."""

import os
from pathlib import Path

from fedcc.data.problems import Problems


def read_bytes(file: str | Path, max_bytes: int, problems: Problems) -> bytes | None:
    try:
        with open(file, "rb", buffering=0) as stream:
            if os.fstat(stream.fileno()).st_size <= max_bytes:
                return stream.read()
        problems.error("file", file, f"is past the limit of {max_bytes // 10**6} MB for such a file")
    except OSError as error:
        problems.error("file", file, f"cannot be read: {error.strerror}")
    return None


def read_lines(file: str | Path, max_bytes: int, problems: Problems) -> list[str] | None:
    """The lines of a UTF-8 file, with or without a byte order mark, whatever their endings."""
    content = read_bytes(file, max_bytes, problems)
    if content is None:
        return None
    try:
        text = content.decode("utf-8-sig")
        fault = content.find(0)
    except UnicodeDecodeError as error:
        text, fault = "", error.start
    if fault < 0:
        return text.splitlines()
    cure = 'is not UTF-8 text; save it again with the encoding UTF-8 (in a spreadsheet, as "CSV UTF-8")'
    problems.error("file", file, cure, line=content.count(b"\n", 0, fault) + 1)
    return None
