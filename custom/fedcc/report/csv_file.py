"""CSV files in which users' text stays text."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula. An apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


class CsvFile:
    def __init__(self, stream: TextIO) -> None:
        self._writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)

    def write(self, rows: Iterable[Sequence[object]]) -> None:
        self._writer.writerows(map(_as_text, row) for row in rows)


@contextmanager
def open_csv(file: Path, header: Sequence[str]) -> Iterator[CsvFile]:
    with file.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        table = CsvFile(stream)
        table.write([header])
        yield table
