"""A CSV file as spreadsheets save it: any usual delimiter, titles above the header, and padded or quoted cells."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fedcc.data.limits import MAX_TABLE_BYTES
from fedcc.data.problems import Problems
from fedcc.data.text import read_lines

Headings = Mapping[str, Sequence[str]]
"""Each column that is needed, with its spellings in lower case and without spaces or signs. The first wins."""

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 20


def read_rows(file: Path, wanted: Headings, kind: str, problems: Problems) -> Iterator[tuple[int, list[str]]] | None:
    """Each row's line and its wanted cells, or None if the file is no such table. `kind` is that of the problems."""
    lines = read_lines(file, MAX_TABLE_BYTES, problems)
    if lines is None:
        return None
    for line, text in enumerate(lines[:_HEADER_WITHIN_LINES], start=1):
        for delimiter in _DELIMITERS:
            headings = next(csv.reader([text[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            columns = _columns(headings, wanted)
            if all(len(column) == 1 for column in columns):
                return _rows(lines, line, delimiter, headings, [one for (one,) in columns], file, kind, problems)
            if all(columns):
                problems.error(kind, file, f"has two columns for the {' or the '.join(wanted)}; rename one", line)
                return None
    *others, last = (f"`{name}`" for name in wanted)
    problems.error(kind, file, f"has no header with the columns {', '.join(others)} and {last}; add or rename them", 1)
    return None


def _rows(
    lines: Sequence[str],
    start: int,
    delimiter: str,
    headings: list[str],
    columns: Sequence[int],
    file: Path,
    kind: str,
    problems: Problems,
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((f"{line}\n" for line in lines[start:]), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            line, wanted = start + reader.line_num, [cells[one] if one < len(cells) else "" for one in columns]
            if any(cell.strip() for cell in cells[len(headings) :]):
                message = f"has more cells than the header; put quotes around a value with `{delimiter}` in it"
                problems.error(kind, file, message, line)
            elif any("\n" in cell.strip() for cell in wanted):
                problems.error(
                    kind, file, "a cell has a line break in it; remove that, or close the quote before it", line
                )
            elif cells != headings:
                yield line, [_cell(cell) for cell in wanted]
    except csv.Error as error:
        problems.error(kind, file, f"{error}; look for a quote that is not closed", start + reader.line_num)


def _columns(headings: Sequence[str], wanted: Headings) -> list[list[int]]:
    words = [re.sub(r"[\W_]+", "", heading).lower() for heading in headings]
    return [
        [place for place, word in enumerate(words) if word in (spellings[:1] if spellings[0] in words else spellings)]
        for spellings in wanted.values()
    ]


def _cell(text: str) -> str:
    """Without padding, and without the `="007"` and `'007` that keep a spreadsheet from dropping zeros."""
    text = " ".join(text.replace("\u200b", "").replace("\ufeff", "").split())
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text.strip("'")
