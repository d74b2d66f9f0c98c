from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binom
from torchvision.ops import box_iou

from fedcc.data.records import Frame
from fedcc.report.gallery import sort_cases
from fedcc.training.evaluation import Detections, Outcome, count_box_confusions, drop_detections, intervals_of, tally_of

BOX = (0.2, 0.2, 0.6, 0.6)


def outcome(patient, found, truths=(BOX,)):
    """`found` holds (box, score) pairs."""
    frame = Frame(Path(patient), patient, 100, 100, truths, (0,) * len(truths))
    boxes, scores = np.reshape([box for box, _ in found], (-1, 4)), np.array([score for _, score in found])
    return Outcome(frame, Detections(boxes, scores, np.zeros(len(found), int)))


def test_overlaps_are_torchvisions():
    corners = np.random.default_rng(0).uniform(0, 0.5, (9, 2))
    boxes = np.hstack([corners, corners + corners[::-1]])
    overlaps = outcome("a", [(box, 1) for box in boxes[:5]], tuple(map(tuple, boxes[5:]))).overlaps()
    np.testing.assert_allclose(overlaps, box_iou(torch.tensor(boxes[:5]), torch.tensor(boxes[5:])), atol=1e-12)


@pytest.mark.parametrize("frames_each", [1, 8])
def test_the_interval_of_recall_is_binomial_in_patients_however_many_frames_each_has(frames_each):
    outcomes = [outcome(f"p{number}", [(BOX, 0.9)] * (number < 28)) for number in range(40)] * frames_each
    expected = binom.ppf([0.025, 0.975], 40, 0.7) / 40
    assert intervals_of(outcomes, 1, 0.5).recall == pytest.approx(expected, abs=0.026)


def test_one_patient_or_no_true_box_gives_no_interval():
    assert intervals_of([outcome("a", [(BOX, 0.9)])] * 5, 1, 0.5) is None
    assert intervals_of([outcome(name, [(BOX, 0.9)], ()) for name in "ab"], 1, 0.5) is None
    assert intervals_of([outcome("a", [(BOX, 0.9)]), outcome("b", [], ())], 1, 0.5) is None


OTHER_BOX = (0.7, 0.7, 0.9, 0.9)


def build_outcome(found, truths):
    """`found` holds (box, score, class) triples, best first, and `truths` (box, class) pairs."""
    frame = Frame(Path("a"), "a", 100, 100, tuple(box for box, _ in truths), tuple(index for _, index in truths))
    boxes, scores, classes = ([one[column] for one in found] for column in range(3))
    return Outcome(frame, Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(classes, int)))


TWO_CLASSES = [
    build_outcome([(BOX, 0.9, 1), (BOX, 0.8, 0), (OTHER_BOX, 0.6, 0)], [(BOX, 0)]),
    build_outcome([(BOX, 0.95, 0), (OTHER_BOX, 0.2, 1)], [(BOX, 1), (OTHER_BOX, 1)]),
    build_outcome([], [(BOX, 0)]),
]


def test_box_confusions_by_hand():
    assert count_box_confusions(TWO_CLASSES, [0.7, 0.1]).tolist() == [[1, 0, 1], [1, 1, 0], [0, 1, 0]]
    assert count_box_confusions(TWO_CLASSES, [0.5, 0.5]).tolist() == [[1, 0, 1], [1, 0, 1], [1, 1, 0]]


def test_each_class_gets_its_own_threshold_and_scores():
    tally = tally_of(TWO_CLASSES, 3)
    first, second, absent = thresholds = tally.find_class_thresholds()
    assert 0.6 < first <= 0.8 and second <= 0.2 and absent == tally.best_threshold()
    scores = tally.compute_class_scores(thresholds)
    assert [(one.precision, one.recall) for one in scores] == [(0.5, 0.5), (0.5, 0.5), (None, None)]
    assert scores[0].map50 == pytest.approx(0.5 * 51 / 101)
    assert tally.scores(thresholds).precision == 0.5


def test_detections_of_an_unlabelled_class_are_not_scored():
    assert tally_of(drop_detections(TWO_CLASSES, [1]), 2).detections.sum(1).tolist() == [3, 0]


def test_the_gallery_sorts_detections_as_the_scores_do():
    outcomes = [
        outcome("exact", [(BOX, 0.9)]),
        outcome("loose", [((0.2, 0.2, 0.6, 0.45), 0.9)]),
        outcome("faint", [(BOX, 0.1)]),
        outcome("aside", [((0.5, 0.5, 0.9, 0.9), 0.8)]),
        outcome("empty", [], ()),
    ]
    cases = {kind: [case.outcome.frame.patient for case in some] for kind, some in sort_cases(outcomes, [0.5]).items()}
    assert cases == {"best": ["exact"], "worst": ["loose"], "missed": ["faint", "aside"], "false": ["aside"]}
