import cv2
import numpy as np
import pytest
from data.dicoms import EXAMPLES, write_dicom
from pydicom import Dataset

from fedcc.data.labels.export import Entry
from fedcc.data.overlay import propose_overlay
from fedcc.data.rectangles import cover


def hidden(rectangles, shape):
    mask = np.zeros(shape, bool)
    for x0, y0, x1, y1 in rectangles:
        mask[round(y0 * shape[0]) : round(y1 * shape[0]), round(x0 * shape[1]) : round(x1 * shape[1])] = True
    return mask


def test_names_that_differ_are_covered_and_the_fan_is_not(tmp_path):
    random, shape, frames = np.random.default_rng(0), (400, 600), []
    fan = cv2.ellipse(np.zeros(shape, np.uint8), (300, 50), (330, 330), 0, 50, 130, 1, -1)
    text = np.zeros(shape, bool)
    for number in range(12):
        pixels = cv2.resize(random.integers(30, 220, (80, 60), np.uint8), shape[::-1]) * fan
        name = "".join(random.choice(list("ABDEHKMNORSU"), 12))
        for words, place in ((name, (10, 20)), (f"{number + 10} Hz", (530, 380))):
            cv2.putText(pixels, words, place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
        text |= (pixels > 128) & (fan == 0)
        cv2.imwrite(str(tmp_path / f"{number}.png"), pixels)
        frames.append(Entry(str(tmp_path / f"{number}.png"), None, None, patient=f"P{number}", width=600, height=400))
    mask = hidden(propose_overlay(frames), shape)
    assert mask[text].all() and not mask[fan > 0].any()


def test_what_lies_outside_dicoms_scan_region(tmp_path):
    region = Dataset()
    region.RegionSpatialFormat = 1
    region.RegionLocationMinX0, region.RegionLocationMinY0 = 20, 10
    region.RegionLocationMaxX1, region.RegionLocationMaxY1 = 179, 99
    path = write_dicom(tmp_path / "IM1", np.zeros((100, 200), np.uint8), SequenceOfUltrasoundRegions=[region])
    assert propose_overlay([Entry(str(path), None, None)]) == [(0, 0, 0.1, 1), (0, 0, 1, 0.1), (0.9, 0, 1, 1)]


@pytest.mark.parametrize(
    ("name", "expected"), [("examples_palette", [(0, 0, 0.15, 1), (0, 0, 1, 0.18)]), ("examples_ybr_color", [])]
)
def test_regions_of_pydicoms_cropped_and_shrunk_examples(name, expected):
    assert propose_overlay([Entry(str(EXAMPLES / f"{name}.dcm"), None, None)]) == expected


def test_an_l_is_covered_by_its_two_arms():
    mask = hidden([(0, 0, 0.1, 0.8), (0, 0, 0.7, 0.1)], (200, 300))
    assert len(cover(mask)) == 2 and np.array_equal(hidden(cover(mask), mask.shape), mask)
