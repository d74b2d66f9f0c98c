"""One YOLO label file: rows of `class cx cy w h`, or `class x1 y1 x2 y2 x3 y3 ...`, as fractions of the frame."""

import re
from collections.abc import Sequence

from fedcc.data.labels.export import OVERHANG, Box, clip_box, overhang_warning
from fedcc.data.limits import MAX_LABEL_BYTES
from fedcc.data.problems import Problems
from fedcc.data.text import read_lines

_BLANKS = str.maketrans(dict.fromkeys(';"\ufeff\u200b\x1a', " "))
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def read_label_file(file: str, class_names: Sequence[str], problems: Problems) -> tuple[Box, ...]:
    return parse_label_rows(read_lines(file, MAX_LABEL_BYTES, problems) or (), file, class_names, problems)


def parse_label_rows(rows: Sequence[str], file: str, class_names: Sequence[str], problems: Problems) -> tuple[Box, ...]:
    """The boxes in the `rows` of `file`, each once. Every bad row is recorded with its line."""
    boxes: dict[Box, None] = {}
    for line, row in enumerate(rows, start=1):
        fields = split_row(row)
        if not fields:
            continue
        try:
            box, overhang = parse_row(fields, class_names)
        except ValueError as error:
            problems.error("label", file, str(error), line)
            continue
        if overhang > OVERHANG:
            problems.warn("clipped", file, overhang_warning(overhang), line)
        boxes[box] = None
    return tuple(boxes)


def split_row(row: str) -> list[str]:
    """A comma is a decimal mark if other marks already part the row into five fields, and else a separator."""
    row = row.partition("#")[0].translate(_BLANKS)
    if "," not in row:
        return row.split()
    fields = [field for spaced in row.split() if (field := spaced.strip(","))]
    # `,5` is a half, not 5.
    if len(fields) >= 5 and not re.search(r"\s,\d", row):
        return [field.replace(",", ".") for field in fields]
    return row.replace(",", " ").split()


def parse_row(fields: Sequence[str], class_names: Sequence[str]) -> tuple[Box, float]:
    """The row's box, and how far it reached past the frame. Raises ValueError with the cause and the cure."""
    for field in fields:
        if not _NUMBER.fullmatch(field):
            raise ValueError(f"{field[:40]!r} is not a number; a row is `class cx cy w h`, with no header or names")
    number, *values = map(float, fields)
    if len(values) == 5:
        raise ValueError("6 values, where a box has 5; export the labels without confidences or track numbers")
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"{len(fields)} values, but a row is `class cx cy w h`, or a class and a polygon's x y pairs")
    if not (number.is_integer() and 0 <= number < len(class_names)):
        last = len(class_names) - 1
        raise ValueError(f"class {fields[0]}, but the export numbers its classes from 0 to {last}; fix one of the two")
    if min(values) < -OVERHANG or max(values) > 1 + OVERHANG:
        raise ValueError(
            f"{max(values, key=lambda value: abs(value - 0.5)):g} is no fraction of the frame; coordinates go from 0 "
            "to 1, so divide pixels by the frame's width and height"
        )
    if len(values) == 4:
        x, y, width, height = values
        box, overhang = clip_box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        xs, ys = values[0::2], values[1::2]
        box, overhang = clip_box(min(xs), min(ys), max(xs), max(ys))
    return Box(class_names[int(number)], box), overhang
