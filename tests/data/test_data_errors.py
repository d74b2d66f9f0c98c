"""Faults in a site's data that would give a wrong count or score."""

import json
import shutil

import numpy as np
import pytest
from data.sites import DATA_YAML, ROW, check, messages, picture, site_yaml, unsplit_site, write, yolo_site
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fedcc.cli.main import main
from fedcc.data.phantom.exam import examine
from fedcc.data.similarity import find_similar_pairs
from fedcc.errors import FedccError
from fedcc.inference.site_options import read_site_options
from fedcc.settings.phantom import PhantomSettings
from fedcc.settings.site import compute_covered_share


def add_frame(root, split, name, rows=ROW):
    write(root / f"labels/{split}/{name.rpartition('.')[0]}.txt", rows)
    return picture(root / f"images/{split}/{name}")


@pytest.fixture
def large_site(tmp_path):
    """81 positives in train, 10 in val, and 5 among the 80 frames of test."""
    for split, first, count, positives in (("train", 0, 81, 81), ("val", 100, 10, 10), ("test", 200, 80, 5)):
        for index in range(count):
            add_frame(tmp_path, split, f"P{first + index}_0.png", ROW * (index < positives))
    write(tmp_path / "data.yaml", DATA_YAML)
    return site_yaml(tmp_path).parent


def test_one_picture_under_several_patients_is_refused(tmp_path):
    source = yolo_site(tmp_path) / "images/train/P1_0.png"
    shutil.copy(source, add_frame(tmp_path, "train", "P1_5.png"))
    assert not messages(tmp_path)
    for patient in range(5, 9):
        shutil.copy(source, add_frame(tmp_path, "train", f"P{patient}_0.png"))
    errors = messages(tmp_path)
    assert len(errors) == 4 and "same picture as images/train/P1_0.png, but under patient P5" in errors[0]


@pytest.mark.parametrize(("name", "size"), [("P9_0.jpg", None), ("P9_0.png", (320, 320))])
def test_a_resized_or_recompressed_copy_is_refused(tmp_path, name, size):
    phantom = PhantomSettings(scanner="voluson_e10")
    first, second = (Image.fromarray(next(iter(examine(phantom, patient)))[0]) for patient in (0, 1))
    first.save(yolo_site(tmp_path) / "images/train/P1_0.png")
    copy = add_frame(tmp_path, "test", name)
    second.resize(size or second.size).save(copy, quality=60)
    assert not messages(tmp_path)
    first.resize(size or first.size).save(copy, quality=60)
    (error,) = messages(tmp_path)
    assert f"images/test/{name}" in error and "images/train/P1_0.png" in error


def test_the_hash_search_finds_pairs_up_to_15_bits_apart():
    bits = np.random.default_rng(0).integers(0, 2, (3000, 256), np.uint8)
    bits[1000], bits[2000], bits[2500] = bits[1], bits[2], bits[3]
    bits[1000, :240:16] ^= 1
    bits[2000, :16] ^= 1
    groups = ["3" if index == 2500 else str(index) for index in range(3000)]
    assert find_similar_pairs([row.tobytes() for row in np.packbits(bits, axis=1)], groups) == [(1, 1000)]


def test_a_patient_with_only_blank_frames_is_refused(tmp_path):
    Image.new("L", (40, 20)).save(yolo_site(tmp_path) / "images/train/P1_1.png")
    assert not messages(tmp_path)
    Image.new("L", (40, 20)).save(add_frame(tmp_path, "train", "P5_0.png"))
    assert "patient P5 has no other picture" in messages(tmp_path)[0]


def test_roboflows_augmented_copies_are_not_scored(tmp_path):
    for suffix in ("0a", "0b"):
        add_frame(yolo_site(tmp_path), "train", f"P1_7_png.rf.{suffix}.jpg")
    assert not messages(tmp_path)
    for suffix in ("0a", "0b"):
        add_frame(tmp_path, "test", f"P4_7_png.rf.{suffix}.jpg")
    assert "without augmentation" in messages(tmp_path)[0]


@pytest.mark.parametrize("overlay", [[[0, 0, 1, 1]], [[0, 0, 0.5, 1], [0.5, 0, 1, 0.9]]])
def test_an_overlay_over_nearly_everything_is_refused(tmp_path, overlay):
    assert main(["check", str(yolo_site(tmp_path, overlay=overlay)), "--no-page"]) == 1
    with pytest.raises(FedccError, match="the limit is 80%"):
        read_site_options(tmp_path)


def test_rectangles_that_together_hide_a_box_are_refused(tmp_path):
    errors = messages(yolo_site(tmp_path, overlay=[[0.4, 0, 0.48, 1], [0.52, 0, 0.6, 1]]))
    assert len(errors) == 4 and "covers 80% of a CC box" in errors[0]


INTERVALS = st.lists(st.integers(0, 10), min_size=2, max_size=2, unique=True).map(sorted)
RECTANGLES = st.tuples(INTERVALS, INTERVALS).map(lambda xy: (xy[0][0], xy[1][0], xy[0][1], xy[1][1]))


@given(RECTANGLES, st.lists(RECTANGLES, max_size=5))
def test_the_covered_share_equals_a_count_of_cells(box, overlay):
    cells = np.zeros((10, 10))
    for x0, y0, x1, y1 in overlay:
        cells[y0:y1, x0:x1] = 1
    assert compute_covered_share(box, overlay) == pytest.approx(cells[box[1] : box[3], box[0] : box[2]].mean())


def test_missing_images_are_refused(large_site):
    (large_site / "images/train/P0_0.png").unlink()
    assert not messages(large_site)
    for patient in range(1, 73):
        (large_site / f"images/train/P{patient}_0.png").unlink()
    assert "73 of 171 frames are missing" in messages(large_site)[0]


def test_images_that_a_coco_file_lists_must_exist(tmp_path):
    images = [{"id": index, "file_name": f"P{index}.png", "width": 40, "height": 20} for index in range(9)]
    annotations = [{"image_id": index, "category_id": 1, "bbox": [4, 4, 9, 9]} for index in range(9)]
    write(
        tmp_path / "a.json",
        json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "CC"}]}),
    )
    for index in range(4):
        picture(tmp_path / f"P{index}.png")
    assert "5 of 9 frames are missing" in messages(site_yaml(tmp_path).parent)[0]


@pytest.mark.parametrize("damage", [lambda file: file.write_bytes(b""), lambda file: file.unlink()])
def test_lost_positives_of_one_split_are_refused(large_site, damage):
    damage(large_site / "images/test/P200_0.png")
    assert not messages(large_site)
    for patient in (201, 202):
        damage(large_site / f"images/test/P{patient}_0.png")
    (error,) = messages(large_site)
    assert error.startswith("3 of 5 test frames of class CC")


def test_a_missing_image_counts_in_the_split_that_the_manifest_gives_it(tmp_path):
    assert main(["split", str(unsplit_site(tmp_path, {f"P{index}": (4, 2) for index in range(20)}))]) == 0
    positives = [frame for frame in check(tmp_path).frames if frame.split == "test" and frame.boxes]
    for frame in positives[:2]:
        (tmp_path / frame.path).unlink()
    assert any(error.startswith(f"2 of {len(positives)} test frames of class CC") for error in messages(tmp_path))
