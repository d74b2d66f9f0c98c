import math

import pytest
import torch
from torchvision.ops import complete_box_iou

from fedcc.inference.runtime import COMPILE_OPTIONS, import_openvino
from fedcc.models.head import HeadOutput
from fedcc.training.assigner import assign_cells, compute_ciou
from fedcc.training.decoding import decode
from fedcc.training.loss import detection_loss, distribution_focal_loss

BINS = torch.arange(16.0)


def grid(size):
    return torch.tensor([[x + 0.5, y + 0.5] for y in range(size) for x in range(size)])


def certain_output(size, distance, logit, class_count=1):
    """Every cell predicts a box that reaches `distance` cells each way."""
    sides = torch.zeros(1, size * size, 4, 16)
    sides[..., distance] = 30
    return HeadOutput(sides, torch.full((1, size * size, class_count), logit), grid(size), torch.ones(size**2, 1), BINS)


def get_assigned_cells(output, boxes, floors=False):
    """For each of one frame's boxes, its cells' qualities by cell index."""
    cells, quality = assign_cells(output, torch.tensor([boxes]), torch.zeros(1, len(boxes), dtype=torch.long), floors)
    return [
        {cell: value for cell, value in zip(*row, strict=True) if value > 0}
        for row in zip(cells[0].tolist(), quality[0].tolist(), strict=True)
    ]


@pytest.mark.parametrize(("bins", "distance"), [(BINS, 2.25), (BINS**2 - 5, 0.25)])
def test_dfl_by_hand(bins, distance):
    probabilities = torch.full((16,), 0.3 / 14)
    probabilities[2:4] = torch.tensor([0.5, 0.2])
    loss = distribution_focal_loss(probabilities.log().expand(1, 4, 16), torch.full((1, 4), distance), bins)
    assert loss.item() == pytest.approx(-0.75 * math.log(0.5) - 0.25 * math.log(0.2))


def test_ciou_is_torchvisions():
    corners = 10 * torch.rand(2, 20, 2, 2, generator=torch.Generator().manual_seed(0))
    first, second = corners.cumsum(2).flatten(2)
    torch.testing.assert_close(compute_ciou(first[:, None], second), complete_box_iou(first, second))


@pytest.mark.parametrize(("floors", "quality"), [(False, 9 / 16), (True, 0.7)])
def test_loss_by_hand(floors, quality):
    # One centre lies in the 1.5 x 1.5 box, and its cell predicts 2 x 2 about the same point: IoU and CIoU are 9/16.
    boxes = torch.tensor([[[0.75, 0.75, 2.25, 2.25]]])
    loss = detection_loss(certain_output(3, 1, 0.0), boxes, torch.tensor([[0]]), floors)
    box, classes, dfl = quality * 7 / 16, 9 * math.log(2), quality * 0.25 * 30
    assert [float(term) for term in loss] == pytest.approx([box, classes, dfl, quality], rel=1e-4)
    assert float(loss.total) == pytest.approx(7.5 * box + 0.5 * classes + 1.5 * dfl, rel=1e-4)


def test_background_counts_against_every_score():
    loss = detection_loss(certain_output(3, 1, 2.0), torch.zeros(1, 1, 4), torch.tensor([[-1]]), floors=True)
    assert float(loss.total) == pytest.approx(0.5 * 9 * math.log(1 + math.exp(2)))


def test_a_padded_batch_has_the_sum_of_its_frames_losses_and_finite_gradients():
    generator = torch.Generator().manual_seed(0)
    sides = (5 * torch.randn(3, 64, 4, 16, generator=generator)).requires_grad_()
    output = HeadOutput(sides, torch.randn(3, 64, 2, generator=generator), grid(8), torch.ones(64, 1), BINS / 4 - 1)
    classes = torch.tensor([[1, 0, 1], [0, -1, -1], [-1, -1, -1]])
    boxes = (4 * torch.rand(3, 3, 2, 2, generator=generator)).cumsum(2).flatten(2) * (classes >= 0)[..., None]
    expected = torch.zeros(4)
    for frame, count in enumerate([3, 1, 1]):
        alone = output._replace(side_logits=sides[frame, None], class_logits=output.class_logits[frame, None])
        expected += torch.stack(detection_loss(alone, boxes[frame, None, :count], classes[frame, None, :count], True))
    loss = detection_loss(output, boxes, classes, floors=True)
    torch.testing.assert_close(torch.stack(loss), expected)
    loss.total.backward()
    assert sides.grad.isfinite().all() and sides.grad[:2].any() and not sides.grad[2].any()


def test_ten_cells_answer_for_a_large_box_and_none_for_two():
    output, boxes = certain_output(12, 3, 0.0), [[1.0, 1, 8, 8], [2, 2, 9, 9]]
    assert len(get_assigned_cells(output, boxes[:1])[0]) == 10
    first, second = get_assigned_cells(output, boxes)
    assert first and second and len(first) + len(second) < 20
    assert not first.keys() & second.keys()


def test_a_box_between_the_cell_centres_still_gets_a_cell():
    (cells,) = get_assigned_cells(certain_output(4, 1, 0.0), [[1.55, 2.0, 2.3, 3.0]])
    assert list(cells) == [2 * 4 + 1]
    assert cells[9] > 0.1


def test_floors_give_weight_to_a_thin_box_that_no_prediction_overlaps_well():
    output, thin = certain_output(8, 5, -5.0), [[3.0, 3.45, 4.0, 3.55]]
    assert sum(get_assigned_cells(output, thin)[0].values()) < 1e-3
    assert get_assigned_cells(output, thin, floors=True) == [{3 * 8 + 3: pytest.approx(0.7)}]


def test_negative_bins_give_a_thin_box_the_cells_on_both_sides():
    output = certain_output(8, 2, 0.0)._replace(bin_distances=BINS - 1)
    assert get_assigned_cells(output, [[2.6, 3.8, 4.4, 4.2]], floors=True)[0].keys() == {3 * 8 + 3, 4 * 8 + 3}


def test_decoding_suppresses_overlaps_and_faint_scores():
    output = certain_output(8, 3, -7.0)  # a score of 0.0009
    output.class_logits[0, [27, 28, 29], 0] = torch.tensor([2.0, 1.0, 0.0])  # IoU with the first: 5/7 and 4/8
    boxes, scores, classes = decode(output.boxes_xyxy()[0] / 8, output.class_logits[0].sigmoid(), 0.6)
    assert (16 * boxes).round().tolist() == [[1, 1, 13, 13], [5, 1, 16, 13]]  # the second is clipped to the frame
    assert scores.tolist() == pytest.approx([1 / (1 + math.exp(-2)), 0.5])
    assert classes.tolist() == [0, 0]


def test_box_voting_averages_the_overlapping_boxes_of_one_class():
    boxes = torch.tensor([[0.1, 0.1, 0.5, 0.5], [0.15, 0.1, 0.55, 0.5], [0.1, 0.2, 0.5, 0.5], [0.7, 0.7, 0.7, 0.7]])
    scores = torch.tensor([[0.8, 0], [0.4, 0], [0, 0.6], [0.1, 0]])
    voted, kept_scores, _ = decode(boxes, scores, 0.5, box_voting=True)
    assert kept_scores.tolist() == pytest.approx([0.8, 0.6, 0.1])
    # The second box has 0.16 / (0.64 + 0.16) of the weight.
    torch.testing.assert_close(voted, torch.stack([torch.tensor([0.11, 0.1, 0.51, 0.5]), boxes[2], boxes[3]]))


def test_boxes_of_different_classes_never_suppress_each_other():
    _, scores, classes = decode(torch.tensor([[0.1, 0.1, 0.5, 0.5]]), torch.tensor([[0.25, 0.75]]), 0.3)
    assert (scores.tolist(), classes.tolist()) == ([0.75, 0.25], [1, 0])


def test_box_voting_in_openvino_equals_torchs_also_without_a_detection():
    class Decoder(torch.nn.Module):
        def forward(self, boxes, scores):
            return decode(boxes, scores, 0.4, box_voting=True)

    generator = torch.Generator().manual_seed(0)
    boxes = (torch.rand(200, 2, 2, generator=generator) / 2).cumsum(1).flatten(1)
    scores = torch.rand(200, 2, generator=generator)
    content = torch.onnx.export(Decoder().eval(), (boxes, scores), verbose=False).model_proto.SerializeToString()
    core = import_openvino().Core()
    compiled = core.compile_model(core.read_model(content), "CPU", COMPILE_OPTIONS)
    for gain in (1, 0):
        actual = torch.tensor(compiled([boxes.numpy(), gain * scores.numpy()])[0])
        torch.testing.assert_close(actual, Decoder()(boxes, gain * scores)[0], atol=1e-4, rtol=0)
