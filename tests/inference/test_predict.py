import csv
import json

import av
import numpy as np
import pydicom
import pytest
from data.dicoms import write_dicom
from PIL import Image
from tiny import HOSTILE

import fedcc
from fedcc.cli.main import main
from fedcc.data.calibration import Calibration, box_size_mm
from fedcc.data.frames import calibrations, frame_rate, iter_frames
from fedcc.errors import FedccError

pytestmark = pytest.mark.usefixtures("exported")


def write_clip(file, frames):
    """Lossless, so that its frames are the stills'."""
    with av.open(file, "w") as container:
        stream = container.add_stream("png", 30)
        stream.codec_context.pix_fmt, (stream.codec_context.height, stream.codec_context.width) = (
            "gray",
            frames[0].shape,
        )
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
    return file


def region(x0, y0, x1, y1, x_cm, y_cm):
    one = pydicom.Dataset()
    one.RegionSpatialFormat, one.PhysicalUnitsXDirection, one.PhysicalUnitsYDirection = 1, 3, 3
    one.RegionLocationMinX0, one.RegionLocationMinY0, one.RegionLocationMaxX1, one.RegionLocationMaxY1 = x0, y0, x1, y1
    one.PhysicalDeltaX, one.PhysicalDeltaY = x_cm, y_cm
    return one


@pytest.fixture
def predict(trained, site, tmp_path):
    def run(*arguments, code=0, model=trained.model_file):
        out = tmp_path / "out"
        assert main(["predict", str(model), *map(str, arguments), "--out", str(out), "--site", str(site)]) == code
        return json.loads((out / "predictions.json").read_text()), json.loads((out / "summary.json").read_text())

    return run


def test_stills_a_clip_and_a_cine_give_the_same_boxes_and_only_the_cine_millimetres(predict, positives, tmp_path):
    (tmp_path / "in").mkdir()
    for number, frame in enumerate(positives):
        Image.fromarray(frame).save(tmp_path / f"in/{number}.png")
    height, width = positives[0].shape
    regions = [region(0, 0, width - 1, height - 1, 0.01, 0.02)]
    write_dicom(tmp_path / "in/cine.dcm", np.stack(positives), SequenceOfUltrasoundRegions=regions, FrameTime=50)
    write_clip(tmp_path / "in/clip.avi", positives)
    rows, _ = predict(tmp_path / "in")
    stills = [(int(row["file"][-5]), row["box"], row["score"]) for row in rows if row["file"].endswith(".png")]
    assert len({frame for frame, *_ in stills}) >= 3
    for ending in (".dcm", ".avi"):
        assert [(row["frame"], row["box"], row["score"]) for row in rows if row["file"].endswith(ending)] == stills
    for row in rows:
        x0, y0, x1, y1 = row["box"]
        size = pytest.approx([(x1 - x0) * 0.1, (y1 - y0) * 0.2], abs=0.08) if row["file"].endswith(".dcm") else None
        assert row.get("box_size_mm") == size
    videos = [tmp_path / f"out/annotated/{name}.mp4" for name in ("cine_dcm", "clip_avi")]
    assert [(len(list(iter_frames(video))), frame_rate(video)) for video in videos] == [(4, 20), (4, 30)]


def test_boxes_are_in_the_frames_own_pixels_and_the_api_agrees(predict, exported, site, boxed):
    frame = boxed[0]
    (row, *_), summary = predict(frame.path, model=exported)
    assert row["box"] == pytest.approx(np.multiply(frame.boxes_xyxy[0], [frame.width, frame.height] * 2), abs=45)
    model = fedcc.load_model(exported, site)
    assert summary["min_score"] == model.card.threshold
    rgb = np.asarray(Image.open(frame.path).convert("RGB"))
    assert model(rgb) == model(str(frame.path))
    assert model(rgb)[0].box == pytest.approx(row["box"], abs=0.06)
    with pytest.raises(FedccError, match="is no frame"):
        model(rgb / 255)


def test_the_best_frame_is_in_the_steady_stretch_and_has_a_draft(predict, positives, tmp_path):
    blank, seen = np.zeros_like(positives[0]), positives[0]
    clip = write_clip(tmp_path / "sweep.avi", [blank] * 3 + [seen] + [blank] * 14 + [seen] * 5 + [blank] * 3)
    rows, summary = predict(clip, "--labels")
    ((best,),) = (file["best"] for file in summary["files"])
    assert 18 <= best["frame"] <= 22
    assert (tmp_path / "out" / best["picture"]).exists()
    assert len((tmp_path / "out" / summary["files"][0]["timeline"]).read_text().splitlines()) == 1 + 26
    (label,) = (tmp_path / "out/drafts/labels").iterdir()
    x0, y0, x1, y1 = np.divide(rows[0]["box"], [*seen.shape[::-1]] * 2)
    expected = [0, (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]
    assert [float(word) for word in label.read_text().split()[:5]] == pytest.approx(expected, abs=1e-3)
    assert "Model-labelled" in (tmp_path / "out/drafts/data.yaml").read_text()


def test_bad_files_lose_no_other_result_and_no_frame_before_the_damage(predict, positives, tmp_path, capsys):
    (tmp_path / "broken.png").write_text("not a picture")
    cut = write_clip(tmp_path / "cut.avi", positives * 10)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    Image.fromarray(positives[0]).save(tmp_path / "good.png")
    rows, summary = predict(tmp_path / "broken.png", cut, tmp_path / "absent.png", tmp_path / "good.png", code=1)
    assert {row["file"] for row in rows} == {str(cut), str(tmp_path / "good.png")}
    assert [bool(file["error"]) for file in summary["files"]] == [True, True, False]
    assert 15 < summary["files"][1]["frames"] < 25
    errors = capsys.readouterr().err
    assert all(name in errors for name in ("broken.png", "cut.avi", "absent.png"))


def test_nothing_found_is_a_result(predict, positives, tmp_path, capsys):
    Image.fromarray(positives[0]).save(tmp_path / "frame.png")
    assert predict(tmp_path / "frame.png", "--min-score=1")[0] == []
    assert "frame.png: nothing found" in capsys.readouterr().out


def test_names_stay_text_and_equal_names_keep_their_own_pictures(predict, positives, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", "=1+1.PNG", "x/=1+1.png"]
    (tmp_path / "x").mkdir()
    for name in names:
        Image.fromarray(positives[0]).save(name)
    rows, summary = predict(*names)
    assert (rows[0]["file"], rows[0]["class"]) == (names[0], HOSTILE)
    first = next(csv.DictReader((tmp_path / "out/predictions.csv").read_text().splitlines()))
    assert (first["file"], first["class"]) == (f"'{names[0]}", f"'{HOSTILE}")
    assert len({file["picture"].casefold() for file in summary["files"]}) == 3


def test_a_masked_model_asks_for_a_site_and_needs_only_its_overlay(trained, tmp_path, capsys):
    Image.new("L", (100, 80), 200).save(tmp_path / "frame.png")
    command = ["predict", str(trained.model_file), str(tmp_path / "frame.png"), "--out", str(tmp_path / "out")]
    assert main(command) == 1
    assert "--site" in capsys.readouterr().err
    (tmp_path / "site.yaml").write_text("overlay: [[0, 0, 1, 0.25]]")
    (result,) = fedcc.load_model(trained.model_file, tmp_path).stream([np.full((80, 100), 200, np.uint8)])
    assert result.pixels[:, 0].tolist() == [0] * 20 + [200] * 60
    assert main([*command, "--no-mask"]) == 0
    assert main([*command, "--no-mask"]) == 1
    assert "is not empty" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("header", "size"),
    [
        ({"SequenceOfUltrasoundRegions": [region(0, 0, 49, 79, 0.1, 0.1), region(50, 0, 99, 79, 0.02, 0.03)]}, (4, 3)),
        ({"PixelSpacing": [0.3, 0.2]}, (4, 3)),
        ({"SequenceOfUltrasoundRegions": [region(0, 0, 199, 159, 0.1, 0.1)], "PixelSpacing": [1, 1]}, None),  # shrunk
        ({"SequenceOfUltrasoundRegions": [region(0, 0, 99, 79, 0, 0)]}, None),
        ({}, None),
    ],
)
def test_a_box_is_measured_in_its_own_region_or_not_at_all(tmp_path, header, size):
    file = write_dicom(tmp_path / "one.dcm", np.zeros((80, 100), np.uint8), **header)
    assert box_size_mm((60, 10, 80, 20), calibrations(file)) == (size and pytest.approx(size))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 5, 9001), (3, 81, 101)])
def test_odd_sizes_and_decimal_commas_in_a_header_cost_no_frame(predict, tmp_path, shape):
    file = write_dicom(tmp_path / "cine.dcm", np.zeros(shape, np.uint8), FrameTime="33.3", PixelSpacing=["0.25"] * 2)
    file.write_bytes(file.read_bytes().replace(b"33.3", b"33,3").replace(b"0.25", b"0,25"))
    predict(file)
    assert len(list(iter_frames(tmp_path / "out/annotated/cine_dcm.mp4"))) == 3


def test_a_box_across_two_scales_has_no_size():
    dual_view = [Calibration((0, 0, 55, 80), 0.2, 0.2), Calibration((55, 0, 110, 80), 0.1, 0.1)]
    assert box_size_mm((10, 10, 50, 20), dual_view) == pytest.approx((8, 2))
    assert box_size_mm((10, 10, 70, 20), dual_view) is None
