import shutil
import subprocess
import sys
from unittest.mock import ANY

import pytest
from data.sites import BOX, ROW, check, load, messages, picture, site_yaml, unsplit_site, write, write_clip, yolo_site
from PIL import Image

from fedcc.data import facts
from fedcc.data.fact_cache import FactCache
from fedcc.data.frames import read_frame
from fedcc.data.records import Frame
from fedcc.data.tally import Tally, tally_splits
from fedcc.errors import ErrorKind, FedccError


def refusal(root, *arguments, **options):
    with pytest.raises(FedccError) as caught:
        load(root, *arguments, **options)
    return caught.value


def test_frames_as_training_gets_them(tmp_path):
    data = load(yolo_site(tmp_path, overlay=[[0, 0, 1, 0.1]]))
    assert data.splits["val"] == [
        Frame(tmp_path / "images/val/P3_0.png", "P3", 40, 20, (BOX,), (0,), digest=ANY, perceptual_hash=ANY),
        Frame(tmp_path / "images/val/P3_1.png", "P3", 40, 20, (), (), digest=ANY, perceptual_hash=ANY),
    ]
    assert (data.overlay, data.phantom) == (((0, 0, 1, 0.1),), False)


def test_the_digest_depends_on_the_pixels_and_their_shape_only(tmp_path):
    source = yolo_site(tmp_path) / "images/val/P3_0.png"
    pixels, original = read_frame(source), load(tmp_path).splits["val"][0].digest
    source.unlink()
    Image.fromarray(pixels).convert("RGB").save(source.with_suffix(".bmp"))
    Image.fromarray(pixels.reshape(40, 20)).save(tmp_path / "images/val/P3_1.png")
    Image.new("L", (40, 20), 7).save(tmp_path / "images/test/P4_1.png")
    splits = load(tmp_path).splits
    assert splits["val"][0].digest == original != splits["val"][1].digest
    assert len(original) == 16 and splits["test"][1].digest == b""


def test_classes_match_by_name_and_others_become_background(tmp_path):
    yolo_site(tmp_path, class_names={"corpo calloso": "CC"})
    write(tmp_path / "data.yaml", "names: [corpo\u00a0calloso, LV]")
    write(tmp_path / "labels/val/P3_1.txt", "1 0.5 0.5 1 1")
    assert [frame.classes for frame in load(tmp_path, ["LV", "CC"]).splits["val"]] == [(1,), (0,)]
    assert [frame.classes for frame in load(tmp_path, ["CC"]).splits["val"]] == [(0,), ()]


@pytest.mark.parametrize(
    ("name", "cause"), [("cc", "the site's classes are CC, LV"), ("LV", "all would be background")]
)
def test_a_class_that_the_site_lacks(tmp_path, name, cause):
    error = refusal(yolo_site(tmp_path), [name])
    assert error.kind == ErrorKind.CLASSES and cause in str(error)


def test_a_misspelt_renaming_is_refused(tmp_path):
    assert "renames `corpo`" in messages(yolo_site(tmp_path, class_names={"corpo": "CC"}))[0]


def test_a_wrong_path_is_an_error(tmp_path):
    error = refusal(site_yaml(tmp_path, data="exprot"))
    assert error.kind == ErrorKind.DATA and "exprot: is not there" in str(error)


def test_only_the_splits_asked_for_must_exist(tmp_path):
    shutil.rmtree(yolo_site(tmp_path) / "images/train")
    assert [len(frames) for frames in load(tmp_path, splits=["test"]).splits.values()] == [0, 2, 2]
    assert "no train frames" in str(refusal(tmp_path))


@pytest.mark.parametrize("unlabelled", [None, "background", "skip"])
@pytest.mark.parametrize("folder", ["labels", "labels/val"])
def test_a_misnamed_labels_folder_is_never_background(tmp_path, folder, unlabelled):
    (yolo_site(tmp_path, unlabelled=unlabelled) / folder).rename(tmp_path / f"{folder}_")
    assert "check the names of the labels folder" in str(refusal(tmp_path))


def test_labels_that_are_all_empty_are_refused(tmp_path):
    for label in yolo_site(tmp_path).glob("labels/*/*"):
        write(label, "")
    assert "no box at all" in str(refusal(tmp_path))


def test_the_site_says_what_unlabelled_frames_are(tmp_path):
    (yolo_site(tmp_path) / "labels/train/P1_1.txt").unlink()
    assert "images/train/P1_1.png. In site.yaml, write `unlabelled: background`" in str(refusal(tmp_path))
    assert len(load(site_yaml(tmp_path, unlabelled="background")).splits["train"]) == 4
    assert len(load(site_yaml(tmp_path, unlabelled="skip")).splits["train"]) == 3


def test_a_misnamed_label_file_does_not_turn_its_frame_into_background(tmp_path):
    (yolo_site(tmp_path, unlabelled="background") / "labels/train/P1_0.txt").rename(tmp_path / "labels/train/P1-0.txt")
    assert messages(tmp_path)[0].startswith("labels/train/P1-0.txt: has boxes for a frame that is not there")


def test_counts(tmp_path):
    yolo_site(tmp_path, unlabelled="skip", max_unreadable_share=0.2)
    picture(tmp_path / "images/train/P5_0.png")
    write(tmp_path / "labels/train/gone.txt", ROW)
    write(tmp_path / "labels/train/P1_0.txt", ROW + "1 0.2 0.2 0.1 0.1")
    write(tmp_path / "images/train/P2_1.png", "broken")
    assert tally_splits(check(tmp_path).export)["train"] == Tally(
        frames=3,
        patients=2,
        positives=2,
        boxes={"CC": 2, "LV": 1},
        empty_labels=1,
        missing_labels=1,
        orphan_labels=1,
        unreadable=1,
    )


def test_a_few_unreadable_frames_are_skipped_and_more_are_refused(tmp_path):
    unsplit_site(tmp_path, {"P1": (20, 20)})
    write(tmp_path / "images/P1_0.png", "")
    survey = check(tmp_path)
    assert len(survey.frames) == 19
    assert [(p.severity, p.file) for p in survey.problems if p.kind == "unreadable"] == [
        ("warning", str(tmp_path / "images/P1_0.png"))
    ]
    write(tmp_path / "images/P1_1.png", "")
    assert "2 of 20 frames cannot be read" in str(refusal(tmp_path))


def test_a_patient_in_two_splits_is_named(tmp_path):
    picture(yolo_site(tmp_path) / "images/test/P1_9.png")
    write(tmp_path / "labels/test/P1_9.txt", "")
    assert "patient P1 is in train" in str(refusal(tmp_path))


def test_a_frame_in_two_splits_is_found_under_another_name_and_format(tmp_path):
    Image.open(yolo_site(tmp_path) / "images/train/P1_0.png").convert("RGB").save(tmp_path / "images/val/P3_9.bmp")
    write(tmp_path / "labels/val/P3_9.txt", ROW)
    [message] = messages(tmp_path)
    assert message.startswith("images/val/P3_9.bmp: the same frame is in val and, as images/train/P1_0.png, in train")


@pytest.mark.parametrize(("last_row", "leaks"), [(0, 1), (1, 0)])
def test_pngs_that_begin_alike_are_compared_whole(tmp_path, last_row, leaks):
    pixels = read_frame(yolo_site(tmp_path) / "images/train/P1_0.png")
    assert not messages(tmp_path)
    pixels[-1] += last_row
    Image.fromarray(pixels).convert("RGB").save(tmp_path / "images/val/P3_1.png")
    assert len(messages(tmp_path)) == leaks


@pytest.mark.parametrize("damage", [lambda png: png[:-40], lambda png: png[:-90] + bytes(70) + png[-20:]])
def test_damage_at_the_bottom_of_a_png_is_found(tmp_path, damage):
    file = yolo_site(tmp_path) / "images/train/P1_0.png"
    write(file, damage(file.read_bytes()))
    assert "1 of 8 frames cannot be read" in messages(tmp_path)[0]


def test_a_turned_png_has_its_upright_size(tmp_path):
    file, exif = yolo_site(tmp_path) / "images/val/P3_0.png", Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(read_frame(file)).save(file, exif=exif)
    assert [(frame.width, frame.height) for frame in load(tmp_path).splits["val"]] == [(20, 40), (40, 20)]


def test_a_labelled_clip_must_be_cut_first(tmp_path):
    frame = read_frame(yolo_site(tmp_path) / "images/train/P1_0.png")
    write_clip(tmp_path / "images/train/P1_9.mp4", [frame, frame])
    assert len(load(tmp_path).splits["train"]) == 4
    write(tmp_path / "labels/train/P1_9.txt", ROW)
    assert "fedcc cut" in str(refusal(tmp_path))


def test_a_mask_over_a_box_is_a_warning(tmp_path):
    warnings = messages(yolo_site(tmp_path, overlay=[[0, 0, 0.45, 1]]), "warning")
    assert len(warnings) == 4 and "covers 25% of a CC box" in warnings[0]


def test_only_changed_frames_are_decoded_again(tmp_path, monkeypatch):
    first, decoded = load(yolo_site(tmp_path)), []
    monkeypatch.setattr(facts, "frame_count", lambda path: decoded.append(path.name) or 1)
    assert load(tmp_path) == first and not decoded
    shutil.copy(tmp_path / "images/train/P1_0.png", tmp_path / "images/val/P3_1.png")
    assert "the same frame" in str(refusal(tmp_path)) and decoded == ["P3_1.png"]


def test_the_cache_is_private_and_may_be_damaged_or_unusable(tmp_path, monkeypatch):
    first, file = load(yolo_site(tmp_path)), FactCache(tmp_path).file
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    write(file, b"damaged" * 1000)
    assert load(tmp_path) == first and len(FactCache(tmp_path).load()) == 8
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "site.yaml"))
    assert load(tmp_path) == first


def test_loading_imports_nothing_heavy(tmp_path):
    code = (
        "import sys, pathlib; from fedcc.data.site_data import *; from fedcc.settings.site import load_site_settings;"
        "load_site_data(load_site_settings(pathlib.Path(sys.argv[1])), ['CC']);"
        "assert not {'torch', 'monai', 'albumentations', 'cv2', 'pydicom', 'av'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, yolo_site(tmp_path)], check=True)
