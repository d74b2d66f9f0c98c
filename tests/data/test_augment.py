import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedcc.data.augment import AffineAugmentation, create_augmentation
from fedcc.settings.job import JobSettings

SEEDS = st.integers(0, 2**32 - 1)
NO_BOXES = np.zeros((0, 4), np.float32)


def to_pixels(boxes_xyxy, pixels):
    return boxes_xyxy * (pixels.shape[::-1] * 2)


@given(SEEDS, st.floats(0.5, 1), st.floats(0, 45))
def test_an_augmented_box_is_the_bounds_of_its_ellipse(seed, crop_share, max_degrees):
    y, x = np.mgrid[:160, :200] + 0.5
    frame = np.uint8(200) * (((x - 90) / 20) ** 2 + ((y - 70) / 10) ** 2 < 1)
    augmentation = AffineAugmentation(crop_share=crop_share, max_degrees=max_degrees, vertical_flip_probability=0.5)
    pixels, boxes, classes = augmentation(
        frame, np.float32([[70, 60, 110, 80]]) / ([200, 160] * 2), np.int64([2]), seed
    )
    rows, columns = np.nonzero(pixels > pixels.max() / 2)
    expected = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert to_pixels(boxes[0], pixels) == pytest.approx(expected, abs=1.5)
    assert pixels.shape == (np.ceil(160 * crop_share), np.ceil(200 * crop_share))
    assert classes.tolist() == [2]


@pytest.mark.parametrize("seed", range(8))
def test_an_augmented_box_keeps_its_centre_to_a_fraction_of_a_pixel(seed):
    y, x = np.mgrid[:240, :320] + 0.5
    frame = (150 * np.exp(-(((x - 140) / 15) ** 2) - ((y - 110) / 5) ** 2)).astype(np.uint8)
    augmentation = AffineAugmentation(gamma=(1, 1), crop_share=0.7, max_degrees=20, vertical_flip_probability=0.5)
    pixels, boxes, _ = augmentation(frame, np.array([[100, 95, 180, 125]]) / ([320, 240] * 2), np.array([0]), seed)
    expected = [np.average(axis + 0.5, weights=pixels) for axis in np.indices(pixels.shape)[::-1]]
    assert to_pixels(boxes[0], pixels).reshape(2, 2).mean(0) == pytest.approx(expected, abs=0.04)


@given(SEEDS, st.floats(0, 0.5), st.floats(0, 0.5))
def test_a_crop_contains_all_boxes_that_fit(seed, left, top):
    boxes = np.float32([[0, 0, 0.1, 0.1], [0.3, 0.4, 0.5, 0.5]]) + [left, top] * 2
    augmentation = AffineAugmentation(zoom=(1, 1), max_shift=0, crop_share=0.6)
    pixels, kept, _ = augmentation(np.zeros((100, 200), np.uint8), boxes, np.arange(2), seed)
    assert np.diff(to_pixels(kept, pixels).reshape(-1, 2, 2), axis=1).ravel() == pytest.approx([20, 10, 40, 10], 1e-4)


def test_crops_of_a_background_frame_reach_every_corner():
    frame, augmentation = np.zeros((40, 40), np.uint8), AffineAugmentation((1, 1), (1, 1), (1, 1), 0, crop_share=0.5)
    frame[:8, :8], frame[:8, -8:], frame[-8:, :8], frame[-8:, -8:] = 10, 20, 30, 40
    assert {10, 20, 30, 40} <= {augmentation(frame, NO_BOXES, np.int64([]), seed)[0].max() for seed in range(100)}


def test_a_box_that_is_zoomed_out_of_the_frame_is_dropped_with_its_class():
    boxes, augmentation = np.float32([[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6]]), AffineAugmentation((2, 2), max_shift=0)
    _, kept, classes = augmentation(np.zeros((40, 60), np.uint8), boxes, np.arange(2), 0)
    assert kept.tolist() == [pytest.approx([0.3, 0.3, 0.7, 0.7])]
    assert classes.tolist() == [1]


@pytest.mark.parametrize(
    ("values", "boxes"),
    [
        ({}, np.float32([[0, 0, 1.0000004, 1]])),
        ({}, NO_BOXES),
        ({"task": "planes"}, NO_BOXES),
        ({"task": "planes", "protocol": "finetune"}, NO_BOXES),
    ],
)
def test_each_recipes_augmentation_follows_its_seed_and_keeps_the_class(values, boxes):
    frame = np.random.default_rng(0).integers(256, size=(40, 60), dtype=np.uint8)
    augmentation = create_augmentation(JobSettings(**values))
    first, second, repeated = (augmentation(frame, boxes, np.array([1]), seed) for seed in (1, 2, 1))
    assert np.array_equal(first[0], repeated[0])
    assert not np.array_equal(first[0], second[0])
    assert (first[1].shape, first[2].tolist()) == (boxes.shape, [1])
