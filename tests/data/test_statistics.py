from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from fedcc.data.records import Frame, SiteData
from fedcc.data.statistics import site_statistics
from fedcc.data.summary import SiteStatistics, Size, Spread


@pytest.fixture
def site(tmp_path):
    """Each patient has a dark and a bright frame under a white banner. The first patients have a box in each."""
    for name, width, shades in (("dark", 20, (10, 30)), ("bright", 40, (100, 200))):
        pixels = np.tile(np.array(shades, np.uint8), (10, width // 2))
        pixels[:2] = 255
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")

    def make(train, val, test, with_box):
        splits = {"train": [], "val": [], "test": []}
        for patient, split in enumerate(["train"] * train + ["val"] * val + ["test"] * test):
            for name, width, box in (("dark", 20, (0, 0.2, 0.5, 0.4)), ("bright", 40, (0, 0.3, 0.5, 0.7))):
                boxes = (box,) * (patient < with_box)
                splits[split].append(
                    Frame(tmp_path / f"{name}.png", f"P{patient}", width, 10, boxes, (0,) * len(boxes))
                )
        return SiteData(splits, ((0, 0, 1, 0.2),), phantom=False)

    return make


def test_figures_worked_out_on_paper(site):
    histogram = [0.25 if shade in (8, 28, 100, 200) else 0 for shade in range(0, 256, 4)]
    assert site_statistics(site(4, 2, 2, with_box=2), min_patients=2) == SiteStatistics(
        total=Size(patients=8, frames=16),
        train=Size(patients=4, frames=8),
        val=Size(patients=2, frames=4),
        test=Size(patients=2, frames=4),
        positive_share=0.25,
        intensity=Spread(mean=85, sd=65),
        intensity_std=Spread(mean=30, sd=20),
        width_px=Spread(mean=30, sd=10),
        height_px=Spread(mean=10, sd=0),
        box_area=Spread(mean=0.15, sd=0.05),
        box_aspect=Spread(mean=5, sd=0),
        box_centre_y=Spread(mean=0.4, sd=0.1),
        intensity_histogram=histogram,
    )


def test_a_small_site_tells_nothing(site):
    assert set(site_statistics(site(2, 1, 1, with_box=4), min_patients=5).model_dump().values()) == {None}


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [((9, 5, 5), "train val test"), ((9, 2, 6), "train"), ((9, 3, 2), "train"), ((9, 2, 2), ""), ((9, 0, 2), "")],
)
def test_a_small_split_cannot_be_found_by_subtraction(site, sizes, shown):
    statistics = site_statistics(site(*sizes, with_box=0), min_patients=5)
    assert [split for split in ("train", "val", "test") if getattr(statistics, split)] == shown.split()
    assert statistics.total.patients == sum(sizes)


@pytest.mark.parametrize(
    ("with_box", "share", "has_boxes"), [(0, 0, False), (4, None, False), (6, None, True), (10, 1, True)]
)
def test_few_patients_with_or_without_a_box(site, with_box, share, has_boxes):
    statistics = site_statistics(site(10, 0, 0, with_box), min_patients=5)
    assert statistics.positive_share == share
    assert {bool(statistics.box_area), bool(statistics.box_aspect), bool(statistics.box_centre_y)} == {has_boxes}


def add_second_class(data, patients):
    box = (0.5, 0.5, 0.9, 0.6)
    frames = [
        replace(frame, boxes_xyxy=(*frame.boxes_xyxy, box), classes=(*frame.classes, 1))
        if int(frame.patient[1:]) in patients
        else frame
        for frame in data.splits["train"]
    ]
    return replace(data, splits={"train": frames})


def test_a_rare_class_cannot_be_found_by_subtracting_two_jobs(site):
    common = site(20, 0, 0, with_box=10)
    assert site_statistics(common, 5).box_area
    with_rare = site_statistics(add_second_class(common, [0]), 5)
    assert with_rare.box_area is with_rare.box_aspect is with_rare.box_centre_y is with_rare.positive_share is None
    # Only patient 10 has the second class without the first, so the two jobs' shares would differ by her frames.
    overlapping = site_statistics(add_second_class(common, range(5, 11)), 5)
    assert overlapping.box_area and overlapping.positive_share is None


def test_the_total_does_not_give_away_a_split_of_one_patient(site):
    assert site_statistics(site(9, 3, 1, with_box=0), min_patients=5).total is None


@pytest.mark.parametrize("values", [{"note": 1}, {"positive_share": float("nan")}, {"intensity_histogram": [0] * 65}])
def test_the_summary_is_closed(values):
    with pytest.raises(ValidationError):
        SiteStatistics.model_validate(values)
