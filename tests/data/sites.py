"""Small sites for the tests: seeded noise for frames, so that no two are the same picture."""

import zlib
from pathlib import Path

import av
import numpy as np
import yaml
from PIL import Image

from fedcc.data.check import check_site
from fedcc.data.site_data import load_site_data
from fedcc.settings.site import load_site_settings

WIDTH, HEIGHT = 40, 20
ROW = "0 0.5 0.5 0.2 0.1\n"
BOX = (0.4, 0.45, 0.6, 0.55)
"""ROW as corners."""
SPLIT_OF = {"P1": "train", "P2": "train", "P3": "val", "P4": "test"}
DATA_YAML = "train: images/train\nval: images/val\ntest: images/test\nnames: [CC, LV]\n"


def write(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def picture(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(zlib.crc32("/".join(path.parts[-2:]).encode()))
    Image.fromarray(random.integers(0, 256, (HEIGHT, WIDTH), dtype=np.uint8)).save(path)
    return path


def site_yaml(root: Path, **settings) -> Path:
    """A setting of None is left out."""
    defaults = {"data": ".", "patient_id": r"P\d+", "overlay": [], "share": {"min_patients": 1}}
    values = {key: value for key, value in (defaults | settings).items() if value is not None}
    return write(root / "site.yaml", yaml.safe_dump(values))


def yolo_frames(root: Path, image="images/{split}/{name}.png", label="labels/{split}/{name}.txt", words=None) -> None:
    """Four patients, each with the frame `_0` that has BOX and the frame `_1` that is background."""
    for patient, split in SPLIT_OF.items():
        for number, rows in enumerate((ROW, "")):
            place = {"split": (words or {}).get(split, split), "name": f"{patient}_{number}", "patient": patient}
            picture(root / image.format(**place))
            write(root / label.format(**place), rows)


def yolo_site(root: Path, **settings) -> Path:
    yolo_frames(root)
    write(root / "data.yaml", DATA_YAML)
    site_yaml(root, **settings)
    return root


def unsplit_site(root: Path, frames: dict[str, tuple[int, int]]) -> Path:
    """A Label Studio export, from each patient's numbers of frames and of positives."""
    for patient, (count, positives) in frames.items():
        for number in range(count):
            picture(root / f"images/{patient}_{number}.png")
            write(root / f"labels/{patient}_{number}.txt", ROW if number < positives else "")
    write(root / "classes.txt", "CC\n")
    site_yaml(root)
    return root


def write_clip(path: Path, frames, codec="mpeg4", pixel_format="yuv420p") -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape
        stream.codec_context.pix_fmt = pixel_format
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.dstack([frame] * 3), format="rgb24")))
        container.mux(stream.encode())
    return path


def load(root: Path, classes=("CC",), **options):
    return load_site_data(load_site_settings(root), classes, **options)


def check(root: Path):
    return check_site(load_site_settings(root))


def messages(root: Path, severity="error") -> list[str]:
    """The site's problems, with paths relative to it."""
    return [str(problem).replace(f"{root}/", "") for problem in check(root).problems if problem.severity == severity]


def assert_usual_frames(root: Path, split=True) -> None:
    """The site holds what `yolo_frames` writes, and nothing is wrong with it but perhaps a missing split."""
    survey = check(root)
    assert [problem.kind for problem in survey.problems] == ([] if split else ["split"])
    found = [(frame.patient, frame.split, [tuple(box) for box in frame.boxes]) for frame in survey.frames]
    expected = [(p, s if split else None, boxes) for p, s in SPLIT_OF.items() for boxes in ([("CC", BOX)], [])]
    assert sorted(found, key=str) == sorted(expected, key=str)
