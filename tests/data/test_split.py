import json
import shutil

import pytest
from data.sites import SPLIT_OF, load, messages, picture, unsplit_site, write, yolo_site
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcc.cli.main import main
from fedcc.data.balance import Group, balance

SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}


def split(root, *options):
    assert main(["split", str(root), *options]) == 0
    manifest = json.loads((root / "split.json").read_text())
    return {patient: name for name in SHARES for patient in manifest[name]}


def patients(numbers):
    """Even patients have two positives among four frames, and odd ones none."""
    return {f"P{number}": (4, 0 if number % 2 else 2) for number in numbers}


def test_frames_and_positives_are_balanced_and_no_file_moves(tmp_path):
    before = {path: path.read_bytes() for path in unsplit_site(tmp_path, patients(range(20))).rglob("*.*")}
    split(tmp_path, "--val", "0.2", "--test", "0.2")
    sizes = [(len(frames), sum(len(frame.classes) for frame in frames)) for frames in load(tmp_path).splits.values()]
    assert sizes == [(48, 12), (16, 4), (16, 4)]
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.name != "split.json"} == before


def test_the_seed_decides(tmp_path):
    results = []
    for seed in ("1", "1", "2"):
        results.append(split(unsplit_site(tmp_path, patients(range(12))), "--seed", seed))
        (tmp_path / "split.json").unlink()
    assert results[0] == results[1] != results[2]


def test_old_patients_stay_when_new_ones_arrive(tmp_path):
    old = split(unsplit_site(tmp_path, patients(range(6))))
    unsplit_site(tmp_path, patients(range(6, 12)))
    for gone in tmp_path.glob("*/P1_*"):
        gone.unlink()
    assert "patient P10 is in no split yet" in messages(tmp_path)[0]
    new = split(tmp_path, "--seed", "5")
    assert len(new) == 12 and old.items() <= new.items() and not messages(tmp_path)


def test_a_sound_export_keeps_its_split(tmp_path):
    assert split(yolo_site(tmp_path)) == SPLIT_OF


def test_an_export_split_by_frame_is_cured(tmp_path):
    picture(yolo_site(tmp_path) / "images/test/P1_9.png")
    write(tmp_path / "labels/test/P1_9.txt", "")
    split(tmp_path)
    assert not messages(tmp_path)


def test_one_folder_named_for_train_and_val_counts_once(tmp_path):
    write(unsplit_site(tmp_path, patients(range(6))) / "data.yaml", "train: images\nval: images\nnames: [CC]")
    assert "the same frame is in val and in train" in messages(tmp_path)[0]
    split(tmp_path)
    assert sum(map(len, load(tmp_path).splits.values())) == 24


def test_patients_who_share_a_picture_stay_together(tmp_path):
    unsplit_site(tmp_path, patients(range(5)))
    for source, copy in (("P0_0", "P2_0"), ("P2_1", "P4_1")):
        shutil.copy(tmp_path / f"images/{source}.png", tmp_path / f"images/{copy}.png")
    splits = split(tmp_path)
    assert splits["P0"] == splits["P2"] == splits["P4"]


@pytest.mark.parametrize(
    ("count", "options", "cause"), [(2, [], "three or more"), (4, ["--val", "15"], "fractions above 0")]
)
def test_refusals_write_nothing(tmp_path, capsys, count, options, cause):
    assert main(["split", str(unsplit_site(tmp_path, patients(range(count)))), *options]) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "split.json").exists()


@pytest.mark.parametrize(("change", "cause"), [({"format": 2}, "format is not 1"), ({"val": ["p1"]}, "in both")])
def test_an_unusable_manifest_is_neither_used_nor_replaced(tmp_path, change, cause):
    split(yolo_site(tmp_path))
    text = json.dumps(json.loads((tmp_path / "split.json").read_text()) | change)
    write(tmp_path / "split.json", text)
    assert cause in messages(tmp_path)[0]
    assert main(["split", str(tmp_path)]) == 1 and (tmp_path / "split.json").read_text() == text


groups = st.builds(lambda a, b: Group(a + b, b, 1), st.integers(1, 300), st.integers(0, 300))


@settings(max_examples=25)
@given(st.lists(groups, min_size=3, max_size=30), st.lists(groups, max_size=10), st.integers(0, 99))
def test_every_split_is_filled_and_placed_groups_never_move(old, new, seed):
    first = balance(old, SHARES, seed)
    assert set(first) == set(SHARES)
    if sum(group.positives > 0 for group in old) >= 3:
        assert {name for group, name in zip(old, first, strict=True) if group.positives} == set(SHARES)
    placed = [group._replace(split=name) for group, name in zip(old, first, strict=True)]
    assert balance(placed + new, SHARES, seed + 1)[: len(old)] == first
