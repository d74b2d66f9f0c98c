"""A site with fewer training patients than another, whose frames it links to."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import yaml

from fedcc.data.records import SPLITS, Frame
from fedcc.data.site_data import load_site_data
from fedcc.settings.site import load_site_settings


def format_yolo_labels(frame: Frame) -> str:
    boxes = zip(frame.classes, frame.boxes_xyxy, strict=True)
    return "\n".join(f"{kind} {(x0 + x1) / 2} {(y0 + y1) / 2} {x1 - x0} {y1 - y0}" for kind, (x0, y0, x1, y1) in boxes)


def write_site_subset(site: Path, output_directory: Path, classes: Sequence[str], patient_count: int | None) -> None:
    """Keep `patient_count` of the training patients who have a box, or with None all patients. `site` has stills."""
    if output_directory.exists():
        return
    data = load_site_data(load_site_settings(site), classes)
    for split, frames in data.splits.items():
        patients = sorted({frame.patient for frame in frames})
        if split == "train" and patient_count:
            patients = Random(0).sample(sorted({frame.patient for frame in frames if frame.classes}), patient_count)
        images, labels = (output_directory / kind / split for kind in ("images", "labels"))
        for directory in (images, labels):
            directory.mkdir(parents=True)
        for index, frame in enumerate(frames):
            if frame.patient in patients:
                stem = f"{split}{patients.index(frame.patient)}_{index}"
                (images / f"{stem}{frame.path.suffix}").symlink_to(frame.path.resolve())
                (labels / f"{stem}.txt").write_text(format_yolo_labels(frame))
    layout = {split: f"images/{split}" for split in SPLITS} | {"names": list(classes)}
    settings = {"data": "data.yaml", "patient_id": "^[^_]+", "overlay": list(map(list, data.overlay))}
    (output_directory / "data.yaml").write_text(yaml.safe_dump(layout))
    (output_directory / "site.yaml").write_text(yaml.safe_dump(settings))
