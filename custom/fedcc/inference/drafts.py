"""Model-labelled drafts in YOLO's layout, for a person to correct in an annotation tool."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import yaml

from fedcc.atomic import write_atomically
from fedcc.data.draft_marks import DRAFT_CHUNK_KEY, DraftMark, compute_draft_id, sign_rows
from fedcc.data.frame_writer import OWNER_ONLY_DIRECTORY, OWNER_ONLY_FILE, write_frame
from fedcc.data.labels.export import clean_name
from fedcc.inference.model import FrameResult

NOTICE = "Model-labelled drafts. Correct them, the empty ones too, and run `fedcc confirm` for those that are right."


class Drafts:
    def __init__(self, directory: Path, classes: Sequence[str]) -> None:
        self._directory, self._classes = directory, list(classes)
        for path in (directory, directory / "images", directory / "labels"):
            path.mkdir(OWNER_ONLY_DIRECTORY, parents=True, exist_ok=True)
        layout = yaml.safe_dump({"train": "images", "names": self._classes}, allow_unicode=True)
        write_atomically(directory / "data.yaml", f"# {NOTICE}\n{layout}".encode(), OWNER_ONLY_FILE)

    def add(self, name: str, result: FrameResult) -> None:
        """Write the frame and its label file. Their names are `name` and the draft's tag."""
        height, width = result.pixels.shape
        rows, boxes = [], []
        for detection in result.detections:
            assert detection.box is not None
            left, top, right, bottom = detection.box
            x0, y0, x1, y1 = max(left / width, 0), max(top / height, 0), min(right / width, 1), min(bottom / height, 1)
            values = " ".join(f"{value:.6f}" for value in ((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0))
            rows.append(f"{self._classes.index(detection.class_name)} {values}")
            boxes.append((clean_name(detection.class_name), (x0, y0, x1, y1)))
        draft_id = compute_draft_id(rows) if rows else hashlib.sha256(result.pixels.tobytes()).hexdigest()[:12]
        mark = DraftMark(id=draft_id, classes=[*map(clean_name, self._classes)], boxes=boxes)
        stem = f"{name}.{mark.format_name_tag()}"
        write_frame(
            self._directory / "images" / f"{stem}.png", result.pixels, {DRAFT_CHUNK_KEY: mark.model_dump_json()}
        )
        label = "".join(f"{row}\n" for row in sign_rows(rows))
        write_atomically(self._directory / "labels" / f"{stem}.txt", label.encode(), OWNER_ONLY_FILE)
