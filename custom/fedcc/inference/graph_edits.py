"""Changes to an OpenVINO graph between reading and compiling it. The ONNX file stays as it is."""

from types import ModuleType
from typing import Any

HALF_UP_FORMATS = ("1", "2")
"""The ONNX formats whose resizing rounds halves up. Training rounds them to even."""
_SELECTION_OPERATIONS = {"Result", "Gather", "GatherND", "Slice", "TopK", "Reshape", "Squeeze", "Unsqueeze"}
"""They select or rearrange the values of their first input."""


def expose_unfiltered_outputs(graph: Any) -> None:
    """Add the scores before the score filter, and the boxes before NMS and clipping, to the graph's outputs.

    Those steps drop NaN. Editing the loaded graph covers files of every format, and leaves their outputs as documented.
    """
    scores = graph.output("scores")
    while scores.get_node().get_type_name() in _SELECTION_OPERATIONS:
        scores = scores.get_node().input_value(0)
    boxes = [node.input_value(0) for node in graph.get_ops() if node.get_type_name() == "NonMaxSuppression"]
    graph.add_outputs([scores, *boxes])


def round_halves_to_even(graph: Any, opset: ModuleType) -> None:
    """Make the resizing of HALF_UP_FORMATS match training's. One grey level can move a plane's score by 0.02.

    Those graphs truncate (2 * sum + area) / (2 * area). The quotient is an odd integer exactly when a half was rounded
    up to an odd level, and the numerator then needs to be one less.
    """
    node = [node for node in graph.get_ordered_ops() if node.get_type_name() == "CumSum"][1]  # the sums along a row
    while node.get_type_name() != "Divide":
        consumers = (target.get_node() for target in node.output(0).get_target_inputs())
        node = next(consumer for consumer in consumers if consumer.get_type_name() != "ShapeOf")
    numerator, denominator = node.input_values()
    is_odd_integer = opset.equal(opset.floor_mod(numerator, opset.add(denominator, denominator)), denominator)
    corrected = opset.subtract(numerator, opset.convert_like(is_odd_integer, numerator))
    node.input(0).replace_source_output(corrected.output(0))
