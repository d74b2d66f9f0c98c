import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import box_iou

from fedcc.training.metrics import BIN_FLOORS, Tally


def random_frames(seed, distinct_bins):
    """Two classes; frames with and without boxes; near misses, repeats, wrong classes and false alarms."""
    random = np.random.default_rng(seed)
    floors = iter(random.permutation(BIN_FLOORS))
    for _ in range(60):
        corners = random.uniform(0, 60, (random.integers(4), 2))
        truth = np.hstack([corners, corners + random.uniform(20, 40, corners.shape)])
        true_classes = random.integers(2, size=len(truth))
        copies = random.integers(3, size=len(truth))
        boxes = np.repeat(truth, copies, 0)
        boxes = np.vstack([boxes + random.uniform(-5, 5, boxes.shape), [[70, 70, 95, 99]]])
        classes = np.append(np.repeat(true_classes, copies), 0) ^ (random.random(len(boxes)) < 0.1)
        scores = np.array([next(floors) + 1e-7 if distinct_bins else random.uniform(0.001, 1) for _ in boxes])
        order = np.argsort(-scores)
        yield truth, true_classes, boxes[order], classes[order], scores[order]


def tally_of(frames):
    tally = Tally.empty(2)
    for truth, true_classes, boxes, classes, scores in frames:
        tally.add_frame(box_iou(torch.tensor(boxes), torch.tensor(truth)).numpy(), scores, classes, true_classes)
    return tally


def coco_map(frames):
    def record(image, box, category, **more):
        x0, y0, x1, y1 = box
        return {"image_id": image, "category_id": int(category), "bbox": [x0, y0, x1 - x0, y1 - y0], **more}

    truths, found = [], []
    for image, (truth, true_classes, boxes, classes, scores) in enumerate(frames):
        for box, category in zip(truth, true_classes, strict=True):
            truths.append(record(image, box, category, id=len(truths) + 1, area=1000, iscrowd=0))
        found += [record(image, box, c, score=s) for box, c, s in zip(boxes, classes, scores, strict=True)]
    coco = COCO()
    images = [{"id": image} for image in range(len(frames))]
    coco.dataset = {"info": {}, "images": images, "annotations": truths, "categories": [{"id": 0}, {"id": 1}]}
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[1], evaluation.stats[0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("distinct_bins", "tolerance"), [(True, 1e-9), (False, 0.005)])
def test_map_agrees_with_pycocotools(seed, distinct_bins, tolerance):
    frames = list(random_frames(seed, distinct_bins))
    scores = tally_of(frames).scores(0.5)
    assert 0.1 < scores.map50 < 0.9
    assert (scores.map50, scores.map50_95) == pytest.approx(coco_map(frames), abs=tolerance)


def test_sites_histograms_pool_to_the_score_of_all_frames():
    frames = list(random_frames(9, False))
    assert Tally.pooled([tally_of(frames[:13]), tally_of(frames[13:])]).scores(0.3) == tally_of(frames).scores(0.3)


def test_precision_recall_and_threshold_by_hand():
    tally, one = Tally.empty(1), np.zeros(1, int)
    for score, iou in [(0.9, 0.8), (0.8, 0.1), (0.6, 0.7), (0.2, 0.3)]:
        tally.add_frame(np.array([[iou]]), np.array([score]), one, one)
    tally.add_frame(np.zeros((1, 0)), np.array([0.1]), one, one[:0])
    threshold = tally.best_threshold()
    assert 0.2 < threshold < 0.6
    scores = tally.scores(threshold)
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((2 / 3, 2 / 4, 4 / 7))


def test_no_true_boxes_gives_no_score_and_no_detections_gives_zero():
    tally = Tally.empty(1)
    assert tally.scores(0.5).map50 is None
    tally.truths[0] = 3
    assert set(tally.scores(0.5).model_dump().values()) == {0}
