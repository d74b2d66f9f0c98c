"""Saving a page that shows frames: for its owner's eyes only, and never over a file that FedCC did not write."""

from pathlib import Path

from fedcc.atomic import write_atomically
from fedcc.errors import FedccError

_DOCTYPE = "<!doctype html>\n"


def page_file(out: Path | None, default_name: str) -> Path:
    """`out` is the page or its folder."""
    out = (out or Path()).absolute()
    return out if out.suffix.lower() in (".html", ".htm") or out.is_file() else out / default_name


def _opening(command: str, fingerprint: str) -> bytes:
    return f"{_DOCTYPE}<!-- fedcc {command} {fingerprint}".encode()


def has_fingerprint(file: Path, command: str, fingerprint: str) -> bool:
    opening = _opening(command, fingerprint)
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(opening)) == opening


def refuse_foreign_file(file: Path, command: str) -> None:
    if file.exists() and not (file.is_file() and (not file.stat().st_size or has_fingerprint(file, command, ""))):
        raise FedccError(f"{file}: is no page of `fedcc {command}`, so it is not replaced; choose another `--out`")


def write_local_page(file: Path, command: str, html: str, fingerprint: str = "") -> None:
    body = html.removeprefix(_DOCTYPE).encode(errors="replace")
    write_atomically(file, _opening(command, fingerprint) + b" -->\n" + body, mode=0o600)
