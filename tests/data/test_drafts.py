import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from data.sites import check, load, site_yaml, unsplit_site, write, write_clip
from PIL import Image

from fedcc.cli.main import main
from fedcc.errors import FedccError
from fedcc.inference.drafts import Drafts

WIDTH, HEIGHT = 320, 240
BOXES = [("CC", (100.4, 80.7, 180.6, 120.2)), ("LV", (20.9, 30.1, 60.5, 55.5))]
ALL_PATIENTS = {"P0", "P1", "P2", "P3"}


@pytest.fixture
def drafts(tmp_path):
    """P0's draft is empty, and those of P1 to P3 have two boxes."""
    writer = Drafts(tmp_path / "drafts", ["CC", "LV"])
    for patient in range(4):
        pixels = np.random.default_rng(patient).integers(0, 256, (HEIGHT, WIDTH), np.uint8)
        detections = [SimpleNamespace(class_name=name, box=np.add(box, patient).tolist()) for name, box in BOXES]
        writer.add(f"P{patient}_png", SimpleNamespace(pixels=pixels, detections=detections if patient else []))
    return tmp_path / "drafts"


def export_drafts(
    drafts, site, *, rename=False, reencode=False, labels="copy", edit=lambda patient, rows: rows, **settings
):
    """What a copy or an annotation tool makes of the drafts, in `site/export`. There is no data.yaml."""
    shutil.rmtree(root := site / "export", ignore_errors=True)
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "CC"}, {"id": 2, "name": "LV"}]}
    for patient, image in enumerate(sorted((drafts / "images").iterdir())):
        stem = f"P{patient}_renamed" if rename else f"8f3a-{image.stem.replace('.', '_')}_png.rf.0a1b"
        target = write(root / "images" / f"{stem}.{'jpg' if reencode else 'png'}", image.read_bytes())
        if reencode:
            Image.open(image).save(target)
        text = (drafts / "labels" / f"{image.stem}.txt").read_text()
        rows = edit(patient, [[float(value) for value in row.split()] for row in text.splitlines()])
        if labels == "round":
            text = "".join(f"{row[0]:.0f} {' '.join(f'{value:.3f}' for value in row[1:])}\n" for row in rows[::-1])
        if labels != "coco":
            write(root / "labels" / f"{stem}.txt", text.replace("\n", "\r\n"))
        coco["images"].append({"id": patient, "file_name": target.name, "width": WIDTH, "height": HEIGHT})
        for index, x, y, width, height in rows:
            x0, x1 = int((x - width / 2) * WIDTH), int((x + width / 2) * WIDTH)
            y0, y1 = int((y - height / 2) * HEIGHT), int((y + height / 2) * HEIGHT)
            coco["annotations"].append(
                {"image_id": patient, "category_id": int(index) + 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            )
    write(*((root / "result.json", json.dumps(coco)) if labels == "coco" else (root / "classes.txt", "CC\nLV\n")))
    return site_yaml(site, data="export", **settings).parent


def get_refused_patients(site):
    survey = check(site)
    refused = {problem.file for problem in survey.problems.errors if problem.kind == "draft"}
    return {frame.patient for frame in survey.frames if frame.path in refused}


def test_drafts_cannot_be_loaded_until_they_are_confirmed(drafts):
    assert main(["split", str(site_yaml(drafts))]) == 0
    with pytest.raises(FedccError, match="model-labelled draft"):
        load(drafts, splits=["test"])
    content = {file: file.read_bytes() for file in drafts.glob("*/*")}
    assert main(["confirm", str(drafts)]) == 0
    assert sum(map(len, load(drafts).splits.values())) == 4
    assert content == {file: file.read_bytes() for file in drafts.glob("*/*")}


@pytest.mark.parametrize("labels", ["copy", "round", "coco"])
@pytest.mark.parametrize("images", [{}, {"rename": True}, {"reencode": True}])
def test_marks_and_confirmations_survive_a_tool(drafts, tmp_path, images, labels):
    site = export_drafts(drafts, tmp_path / "site")
    assert main(["confirm", str(site), *map(str, site.glob("export/images/*P1_*"))]) == 0
    assert get_refused_patients(export_drafts(drafts, site, labels=labels, **images)) == ALL_PATIENTS - {"P1"}
    assert main(["confirm", str(site), str(site / "export/images")]) == 0
    assert not get_refused_patients(export_drafts(drafts, site))


def test_copied_label_files_are_marked_without_their_images(drafts, tmp_path):
    assert get_refused_patients(export_drafts(drafts, tmp_path, rename=True, reencode=True)) == ALL_PATIENTS - {"P0"}


@pytest.mark.parametrize("reencode", [False, True])
def test_an_added_removed_or_moved_box_is_a_change(drafts, tmp_path, reencode):
    def edit(patient, rows):
        if patient == 2:
            rows[0][1] += 0.05
        return {0: [[0, 0.5, 0.5, 0.1, 0.1]], 1: rows[:1]}.get(patient, rows)

    assert get_refused_patients(export_drafts(drafts, tmp_path, reencode=reencode, labels="coco", edit=edit)) == {"P3"}


def test_another_class_is_a_change(drafts, tmp_path):
    site = export_drafts(drafts, tmp_path, labels="round", edit=lambda patient, rows: [[0, *row[1:]] for row in rows])
    assert get_refused_patients(site) == {"P0"}


def test_class_settings_of_the_site_are_no_change(drafts, tmp_path):
    site = export_drafts(drafts, tmp_path, labels="coco", class_names={"CC": "callosum"}, unlabelled_classes=["LV"])
    assert get_refused_patients(site) == ALL_PATIENTS


def test_drafts_of_release_0_3_0_are_refused_by_their_notice(tmp_path):
    unsplit_site(tmp_path, {"P0": (1, 0), "P1": (1, 1)})
    notice = (
        "Model-labelled drafts. A person must check every frame, the empty ones too, before they are used as labels."
    )
    write(tmp_path / "data.yaml", f"# {notice}\nnames:\n- CC\ntrain: images\n")
    assert get_refused_patients(tmp_path) == {"P0", "P1"}
    assert main(["confirm", str(tmp_path)]) == 0
    assert not get_refused_patients(tmp_path)


def test_confirm_refuses_an_unknown_frame_and_a_damaged_record(drafts, capsys):
    assert main(["confirm", str(site_yaml(drafts)), str(drafts / "images/P9.png")]) == 1
    assert "is no frame of this site" in capsys.readouterr().err
    write(drafts / "confirmed.json", "{")
    assert main(["confirm", str(drafts)]) == 1
    assert get_refused_patients(drafts) == ALL_PATIENTS


def test_written_frames_are_owner_only_in_an_existing_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    frames = np.random.default_rng(0).integers(0, 256, (2, 32, 32), np.uint8)
    clip, previous_umask = write_clip(tmp_path / "a.mp4", frames), os.umask(0)
    try:
        for name in ("cut", "corpus", "drafts"):
            (tmp_path / "out" / name).mkdir(parents=True)
        assert main(["cut", str(clip), "--patient", "A", "--out", str(tmp_path / "out/cut")]) == 0
        assert main(["curate", str(tmp_path / "out/cut"), "--out", str(tmp_path / "out/corpus")]) == 0
        Drafts(tmp_path / "out/drafts", ["CC"]).add("a", SimpleNamespace(pixels=frames[0], detections=[]))
        next((tmp_path / "out/cut").iterdir()).chmod(0o644)
        assert main(["cut", str(clip), "--patient", "A", "--out", str(tmp_path / "out/cut")]) == 0
    finally:
        os.umask(previous_umask)
    assert [file.stat().st_mode & 0o777 for file in (tmp_path / "out").rglob("*") if file.is_file()] == [0o600] * 9
