import base64
import io
import json
import re

import numpy as np
import pytest
from data.sites import site_yaml, write, yolo_site
from PIL import Image

from fedcc.cli.main import main


def check_json(capsys, root, *options):
    code = main(["check", str(root), "--json", "--no-page", *options])
    return code, json.loads(capsys.readouterr().out)


def test_a_sound_site(tmp_path, capsys):
    code, found = check_json(capsys, yolo_site(tmp_path))
    assert (code, found["frames"], found["patients"], found["boxes"]) == (0, 8, 4, {"CC": 4})
    ((severity, message),) = ((problem["severity"], problem["message"]) for problem in found["problems"])
    assert severity == "warning" and message.startswith("0 training patients have LV")
    assert {split: counts["frames"] for split, counts in found["splits"].items()} == {"train": 4, "val": 2, "test": 2}
    assert check_json(capsys, tmp_path, "--classes", "CSP")[0] == 1


def test_every_problem_comes_at_once(tmp_path, capsys):
    yolo_site(tmp_path, overlay=None, patient_id=None)
    write(tmp_path / "labels/train/P1_0.txt", "0 20 10 8 2\n5 0.5 0.5 0.2 0.1")
    code, found = check_json(capsys, tmp_path)
    places = [(problem["kind"], problem["line"]) for problem in found["problems"]]
    assert (code, places) == (1, [("label", 1), ("label", 2), ("patient", None), ("overlay", None)])


def test_a_broken_site_yaml_still_gives_json(tmp_path, capsys):
    code, found = check_json(capsys, site_yaml(tmp_path, overlai=[]))
    assert code == 1 and "overlai: no such setting" in found["problems"][0]["message"]


def test_one_mistake_in_many_files_is_abridged(tmp_path, capsys):
    write(yolo_site(tmp_path) / "labels/train/P1_0.txt", "0 20 10 8 2\n" * 25)
    assert main(["check", str(tmp_path), "--no-page"]) == 1
    output = capsys.readouterr().out
    assert output.count("divide pixels") == 20 and "and 5 more" in output and "cannot train: 25 errors" in output


@pytest.fixture
def page(tmp_path, monkeypatch):
    site = yolo_site(tmp_path / "north", overlay=[[0, 0, 1, 0.25]], class_names={"CC": "<script>"})
    monkeypatch.chdir(tmp_path)
    assert main(["check", str(site)]) == 0
    return tmp_path / "fedcc-check-north.html"


def test_the_page_is_private_and_shows_masked_frames_with_boxes(page):
    html = page.read_text()
    assert page.stat().st_mode & 0o777 == 0o600 and "<script>" not in html and "://" not in html
    assert html.count('"left:40.00%;top:45.00%;width:20.00%;height:10.00%"><b>&lt;script&gt;</b>') == 4
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(re.search('base64,([^"]+)', html)[1]))))
    assert pixels.shape == (272, 544) and pixels[:56].max() == 0 and pixels[80:].mean() > 100


def test_the_page_is_written_again_only_when_it_would_differ(page, tmp_path):
    inode = page.stat().st_ino
    assert main(["check", "north"]) == 0 and page.stat().st_ino == inode
    write(tmp_path / "north/labels/val/P3_0.txt", "0 0.5 0.5 0.4 0.1")
    assert main(["check", "north"]) == 0 and "width:40.00%" in page.read_text()


def test_another_file_is_never_replaced(tmp_path):
    thesis = write(tmp_path / "thesis.html", "mine")
    assert main(["check", str(yolo_site(tmp_path)), "--out", str(thesis)]) == 1 and thesis.read_text() == "mine"
