import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from fedcc.data.phantom import dataset, exam
from fedcc.data.phantom.anatomy import Head, Plane, paint_head
from fedcc.data.phantom.canvas import COLUMNS, ROWS
from fedcc.data.phantom.dataset import phantom_site, write_phantom
from fedcc.data.phantom.overlay import burn_overlay
from fedcc.data.phantom.scanners import SCANNERS
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.phantom import PhantomSettings
from fedcc.settings.site import SiteSettings

SMALLEST = PhantomSettings(scanner="hera_w10", patients=3, frames_per_patient=2)
SITE = SiteSettings(phantom=SMALLEST)

TABLE_1 = {  # positives, intensity, its deviation, box area, aspect ratio, centre height
    "voluson_e10": (0.47, 71.05, 67.02, 0.042, 1.13, 0.49),
    "hera_w10": (0.39, 58.96, 70.70, 0.034, 1.08, 0.55),
    "hera_z20": (0.37, 60.79, 68.35, 0.039, 1.20, 0.47),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def written(folder, **changes):
    write_phantom(SMALLEST.model_copy(update=changes), folder)
    return contents(folder)


@pytest.mark.parametrize("scanner", SCANNERS)
def test_smallest_phantom_has_both_kinds_of_frame_in_every_split(scanner):
    site = phantom_site(SiteSettings(phantom=SMALLEST.model_copy(update={"scanner": scanner})))
    description = yaml.safe_load(site.data.read_text())
    assert description["names"] == ["CC"]
    assert site.phantom.scanner == scanner
    patients = []
    for split in ("train", "val", "test"):
        images = list((site.data.parent / description[split]).glob("*.jpg"))
        labels = [(site.data.parent / "labels" / split / f"{image.stem}.txt").read_text() for image in images]
        assert sorted(len(label.split()) for label in labels) == [0, 5]
        patients += {re.match(site.patient_id, image.name)[0] for image in images}
    assert len(patients) == len(set(patients)) == 3


def test_bytes_depend_on_the_seed_and_not_on_later_patients(tmp_path):
    three, ten = written(tmp_path / "three"), written(tmp_path / "ten", patients=10)
    assert three.items() < ten.items()
    counts = [len(list((tmp_path / "ten/images" / split).iterdir())) for split in ("train", "val", "test")]
    assert counts == [12, 4, 4]
    reseeded = written(tmp_path / "reseeded", seed=1)
    assert all(reseeded[name] != three[name] for name in three if name.suffix == ".jpg")


@pytest.mark.parametrize("scanner", SCANNERS)
def test_statistics_follow_the_paper(scanner):
    positives, intensity, deviation, area, aspect, centre_y = TABLE_1[scanner]
    phantom = PhantomSettings(scanner=scanner, frames_per_patient=2)
    frames = [frame for patient in range(15) for frame in exam.examine(phantom, patient)]
    greys = np.mean([cv2.meanStdDev(frame.pixels) for frame in frames], axis=0).ravel()
    _, y, width, height = np.array([frame.box_cxcywh for frame in frames if frame.box_cxcywh]).T
    assert greys == pytest.approx([intensity, deviation], abs=10)
    assert np.mean(width * height) == pytest.approx(area, abs=0.01)
    assert np.mean(width / height) == pytest.approx(aspect, abs=0.2)
    assert np.mean(y) == pytest.approx(centre_y, abs=0.04)
    assert (len({frame.pixels.shape for frame in frames}) > 1) == (scanner == "hera_w10")

    rng = np.random.default_rng(0)
    planes = [plane for _ in range(200) for plane in exam._planes(5, SCANNERS[scanner].positive_share, rng)]
    assert planes.count(Plane.MID_SAGITTAL) / len(planes) == pytest.approx(positives, abs=0.02)


@pytest.mark.parametrize("scanner", SCANNERS)
def test_box_is_tight_round_what_the_frame_shows(scanner, monkeypatch):
    def paint_only_the_outline(head, plane, pose, rng):
        echo_map, outline = paint_head(head, plane, pose, rng)
        echo_map[:] = 0
        if outline is not None:
            cv2.polylines(echo_map, [np.rint(outline * ROWS + (COLUMNS / 2, 0)).astype(np.int32)], False, 200, 2)
        return echo_map, outline

    monkeypatch.setattr(exam, "paint_head", paint_only_the_outline)
    monkeypatch.setattr(exam, "burn_overlay", lambda *_: None)
    for pixels, box in exam.examine(PhantomSettings(scanner=scanner), 1):
        left, top, width, height = cv2.boundingRect((pixels > 70).astype(np.uint8))
        seen = np.array([left + width / 2, top + height / 2, width, height]) / np.tile(pixels.shape[::-1], 2)
        assert seen == pytest.approx(box or (0, 0, 0, 0), abs=0.02)


def test_only_the_mid_sagittal_plane_has_a_dark_arc_with_bright_margins():
    pose = np.array([[0.4, 0, 0], [0, 0.4, 0.5]])
    for seed in range(5):
        rng = np.random.default_rng(seed)
        head = Head.random(rng)
        x, y = np.rint(head.cc_line[23:35] * 0.4 * ROWS + (COLUMNS / 2, ROWS / 2)).astype(int).T
        for plane in Plane:
            echo_map, outline = paint_head(head, plane, pose, rng)
            above, below = (np.max([echo_map[y + side * d, x] for d in range(4, 14)], axis=0) for side in (-1, 1))
            shows_arc = np.mean((echo_map[y, x] < 40) & (above > 140) & (below > 140)) > 0.9
            assert shows_arc == (outline is not None) == (plane is Plane.MID_SAGITTAL)


@pytest.mark.parametrize("scanner", SCANNERS.values(), ids=SCANNERS)
def test_overlay_rectangles_hide_all_that_is_burned_in(scanner):
    for width, height in scanner.sizes_px:
        frame = np.zeros((height, width), np.uint8)
        burn_overlay(frame, scanner, patient=9999, frame_number=999, gain=1.0)
        frame = cv2.imdecode(cv2.imencode(".jpg", frame)[1], cv2.IMREAD_GRAYSCALE)
        areas = [
            frame[round(y0 * height) : round(y1 * height), round(x0 * width) : round(x1 * width)]
            for x0, y0, x1, y1 in scanner.overlay
        ]
        assert all(area.max() > 150 for area in areas)
        for area in areas:
            area[:] = 0
        assert not frame.any()


def test_site_keeps_its_own_overlay_and_its_own_data():
    assert phantom_site(SITE).overlay == SCANNERS["hera_w10"].overlay
    assert phantom_site(SiteSettings(phantom=SMALLEST, overlay=())).overlay == ()
    real = SiteSettings(data=Path("missing.yaml"), overlay=())
    assert phantom_site(real) == real


def test_other_settings_or_drawings_get_their_own_folder(monkeypatch):
    first = phantom_site(SITE).data
    reseeded = phantom_site(SiteSettings(phantom=SMALLEST.model_copy(update={"seed": 1}))).data
    monkeypatch.setattr(dataset, "DRAWING_VERSION", dataset.DRAWING_VERSION + 1)
    assert len({first, reseeded, phantom_site(SITE).data}) == 3


def test_cached_phantom_loads_no_heavy_library():
    data = phantom_site(SITE).data
    script = f"""
import sys
from fedcc.data.phantom.dataset import PhantomSettings, SiteSettings, phantom_site
print(phantom_site(SiteSettings(phantom={SMALLEST!r})).data)
assert not {{"cv2", "numpy", "torch"}} & set(sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == str(data)


def test_simultaneous_callers_draw_once(monkeypatch):
    calls = []
    monkeypatch.setattr(dataset, "write_phantom", lambda *args: calls.append(write_phantom(*args)))
    with ThreadPoolExecutor(3) as pool:
        sites = {site.data for site in pool.map(phantom_site, [SITE] * 3)}
    assert len(calls) == len(sites) == 1


def test_interrupted_drawing_is_started_again(tmp_path, monkeypatch):
    def interrupted(phantom, folder):
        write_phantom(phantom, folder)
        (folder / "images/train/half.jpg").touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(dataset, "write_phantom", interrupted)
        phantom_site(SITE)
    assert contents(phantom_site(SITE).data.parent) == written(tmp_path / "whole")


def test_unwritable_cache_names_the_cure(cache):
    cache.touch()
    with pytest.raises(FedccError, match="XDG_CACHE_HOME") as caught:
        phantom_site(SITE)
    assert caught.value.kind is ErrorKind.DISK
