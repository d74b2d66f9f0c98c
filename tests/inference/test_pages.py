"""The pages in a real browser."""

import json
import shutil
import struct

import numpy as np
import pytest
from data.dicoms import write_dicom
from PIL import Image
from playwright.sync_api import sync_playwright
from tensorboardX.proto.event_pb2 import Event
from tiny import HOSTILE

from fedcc.cli.main import main

FILE_NAME = "<img src=x onerror=alert(1)>#?"


@pytest.fixture(scope="module")
def visit():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium, which .ci/run installs")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_page(file):
            """The page's text, once it has loaded with no complaint and nothing from outside its folder."""
            page, complaints, requests = browser.new_page(viewport={"width": 1200, "height": 4000}), [], []
            for event in ("console", "pageerror", "dialog", "requestfailed"):
                page.on(event, lambda complaint: complaints.append(complaint))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(file.as_uri(), wait_until="networkidle")
            assert complaints == []
            assert all(url.startswith(file.parent.as_uri()) for url in requests)
            assert page.locator("script").count() == 0
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            return page

        yield open_page


def test_the_report_has_the_runs_figures_and_no_frame_or_patient(visit, trained, tmp_path):
    metrics = trained.read_metrics()
    (tmp_path / "metrics.json").write_text(json.dumps(metrics).replace('"north"', json.dumps(f"north{HOSTILE}")))
    assert main(["report", str(tmp_path)]) == 0
    page = visit(tmp_path / "report.html")
    assert HOSTILE in page.inner_text("h1")
    north, south = page.locator("#scores tbody tr").all_inner_texts()
    assert north.startswith(f"north{HOSTILE}")
    assert f"{metrics['test']['sites']['south']['map50']:.3f}" in south
    assert f"{metrics['intervals']['south']['recall'][0]:.2f}" in south
    assert page.locator("#sites tbody tr").last.inner_text().split() == ["south", "4", "of", "4", "18", "6", "6"]
    assert page.locator("svg").count() == 3
    assert all(words in page.inner_text("body") for words in ("PHANTOM", "normal pregnancies only"))
    own = (trained.path / "report.html").read_text()
    assert not any(mark in own for mark in ("<img", "_phantom0", str(trained.path.parent)))


def test_the_gallery(visit, exported, site, tmp_path):
    named = shutil.copytree(site, tmp_path / FILE_NAME)
    assert main(["evaluate", str(exported), str(named), "--split=train", "--out", str(tmp_path / "page.html")]) == 0
    page = visit(tmp_path / "page.html")
    assert FILE_NAME in page.inner_text("h1")
    assert HOSTILE in page.inner_text("body")
    assert page.locator("img").count() >= 4
    assert (tmp_path / "page.html").stat().st_mode & 0o077 == 0


def test_the_predictions(visit, exported, positives, tmp_path):
    write_dicom(tmp_path / f"in/{FILE_NAME}.dcm", np.stack([positives[0]] * 3))
    Image.fromarray(positives[0]).save(tmp_path / f"in/{FILE_NAME}.png")
    assert main(["predict", str(exported), str(tmp_path / "in"), "--no-mask", "--out", str(tmp_path / "out")]) == 0
    page = visit(tmp_path / "out/index.html")
    assert page.inner_text("body").count(FILE_NAME) == 2
    assert (page.locator("img").count(), page.locator("svg").count()) == (2, 1)


def test_tensorboard_gets_each_round_once(trained):
    (file,) = (trained.path / "tensorboard").glob("*tfevents*")
    content, points = file.read_bytes(), []
    while content:
        (length,) = struct.unpack_from("Q", content)
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        points += [(event.step, one.simple_value) for one in event.summary.value if one.tag == "val_map50/pooled"]
    rounds = trained.read_metrics()["rounds"]
    assert points == [(one["round"], pytest.approx(one["val"]["pooled"]["map50"])) for one in rounds]
