"""`predictions.json` and its CSV file, written row by row."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from fedcc.inference.model import Detection
from fedcc.report.csv_file import CsvFile, open_csv

COLUMNS = ("file", "frame", "class", "score", "x0", "y0", "x1", "y1", "box_width_mm", "box_height_mm")


class PredictionTables:
    def __init__(self, json_stream: TextIO, table: CsvFile) -> None:
        self._json, self._table, self._separator = json_stream, table, ""

    def add(self, file: str, detection: Detection, size_mm: tuple[float, float] | None) -> None:
        box, sides_mm = [round(value, 1) for value in detection.box or ()], [round(value, 1) for value in size_mm or ()]
        row: dict[str, Any] = {"file": file, "frame": detection.frame, "class": detection.class_name}
        row["score"] = round(detection.score, 6)
        cells = [*row.values(), *box, *sides_mm]
        self._table.write([cells + [""] * (len(COLUMNS) - len(cells))])
        row |= {key: value for key, value in (("box", box), ("box_size_mm", sides_mm)) if value}
        self._json.write(f"{self._separator}\n{json.dumps(row)}")
        self._separator = ","


@contextmanager
def open_predictions(out: Path) -> Iterator[PredictionTables]:
    """Both files are valid even after an interruption."""
    with (out / "predictions.json").open("w") as stream, open_csv(out / "predictions.csv", COLUMNS) as table:
        stream.write("[")
        try:
            yield PredictionTables(stream, table)
        finally:
            stream.write("\n]\n")
