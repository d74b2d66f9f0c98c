"""Small sites whose frames count as real ones, with chosen numbers of patients."""

import zlib

import numpy as np
import yaml
from PIL import Image

CLASS_ROWS = ("0 0.5 0.4 0.5 0.3\n", "1 0.5 0.8 0.4 0.2\n")


def write_patient_site(directory, patient_counts=(6, 2, 2), second_class_counts=(0, 0, 0), **site_values):
    """Each patient has a frame with a bright `CC`, and a background frame. The first of each split also have `Rare`."""
    random, patient = np.random.default_rng(zlib.crc32(directory.name.encode())), 0
    for split, count, second_count in zip(("train", "val", "test"), patient_counts, second_class_counts, strict=True):
        for part in ("images", "labels"):
            (directory / part / split).mkdir(parents=True)
        for index in range(count):
            patient += 1
            for name, rows in (("positive", CLASS_ROWS[: 1 + (index < second_count)]), ("background", ())):
                pixels = random.integers(60, size=(60, 60), dtype=np.uint8)
                pixels[15:33, 15:45] += np.uint8(150 * bool(rows))
                Image.fromarray(pixels).save(directory / f"images/{split}/Patient{patient}_{name}.png")
                (directory / f"labels/{split}/Patient{patient}_{name}.txt").write_text("".join(rows))
    layout = {split: f"images/{split}" for split in ("train", "val", "test")}
    (directory / "data.yaml").write_text(yaml.safe_dump({**layout, "names": ["CC", "Rare"]}))
    write_site_file(directory, **site_values)
    return directory


def write_site_file(directory, **site_values):
    values = {"data": "data.yaml", "patient_id": r"^Patient\d+", "overlay": [], **site_values}
    (directory / "site.yaml").write_text(yaml.safe_dump(values))


def move_patient(directory, patient, split):
    for file in list(directory.glob(f"*/*/{patient}_*")):
        file.rename(file.parent.with_name(split) / file.name)
