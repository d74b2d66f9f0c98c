"""Trains Ultralytics' YOLO26n with its own trainer on the sites' pooled, masked frames. `accuracy.py` runs it.

    python benchmarks/yolo_baseline.py SITES WORK --classes CSP [--epochs 20] [--weights yolo26n.pt]

Without `--weights` it starts from scratch. It leaves `yolo.json` in WORK: the time and validation mAP50 of each epoch,
by its own scorer, and the best epoch's detections on the test frames.
"""

import argparse
import json
import os
import time
from pathlib import Path

import psutil
import yaml
from PIL import Image
from subsets import format_yolo_labels

from fedcc.data.frames import read_frame
from fedcc.data.mask import masked
from fedcc.data.site_data import load_site_data
from fedcc.federation.job_folder import find_sites
from fedcc.settings.site import load_site_settings

IMAGE_SIZE = 384


def write_dataset(sites: Path, classes: list[str], folder: Path) -> dict[str, str]:
    """Returns the copy of each test frame, by its source."""
    copies = {}
    for name, site in find_sites(sites).items():
        data = load_site_data(load_site_settings(site), classes)
        for split, frames in data.splits.items():
            for number, frame in enumerate(frames):
                image, label = (folder / kind / split / f"{name}_{number}" for kind in ("images", "labels"))
                for file in (image, label):
                    file.parent.mkdir(parents=True, exist_ok=True)
                pixels = masked(read_frame(frame.path), data.overlay)
                Image.fromarray(pixels).save(f"{image}.jpg", quality=95)
                Path(f"{label}.txt").write_text(format_yolo_labels(frame))
                if split == "test":
                    copies[str(frame.path)] = f"{image}.jpg"
    layout = {"path": str(folder), "train": "images/train", "val": "images/val", "names": classes}
    (folder / "data.yaml").write_text(yaml.safe_dump(layout))
    return copies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sites", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--classes", nargs="+", default=["CC"])
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--weights", type=Path)
    args = parser.parse_args()
    work = args.work.resolve()
    copies = write_dataset(args.sites, args.classes, work / "data")

    started, cores = time.monotonic(), psutil.cpu_count()
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(work)}
    os.environ["OMP_NUM_THREADS"] = str(cores)
    import torch
    from ultralytics import YOLO
    from ultralytics.data import utils

    utils.check_font = lambda *_: None  # it would download one, for plots that are switched off
    model, epochs = YOLO(args.weights or "yolo26n.yaml"), []
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(cores))  # it would leave a core idle
    model.add_callback(
        "on_fit_epoch_end",
        lambda trainer: epochs.append((time.monotonic() - started, trainer.metrics["metrics/mAP50(B)"])),
    )
    options = {"imgsz": IMAGE_SIZE, "epochs": args.epochs, "batch": 8, "pretrained": bool(args.weights), "cache": "ram"}
    model.train(data=work / "data/data.yaml", project=work, exist_ok=True, plots=False, amp=False, **options)
    detections = {}
    for source, copy in copies.items():
        boxes = model.predict(copy, imgsz=IMAGE_SIZE, conf=0.001, max_det=100, verbose=False)[0].boxes
        detections[source] = [boxes.xyxyn.tolist(), boxes.conf.tolist(), boxes.cls.int().tolist()]
    (work / "yolo.json").write_text(json.dumps({"epochs": epochs[: args.epochs], "test": detections}))


if __name__ == "__main__":
    main()
