import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedcc.report.drawing import draw_boxes

RED = (255, 0, 0)


def test_the_outline_lies_just_outside_the_box_and_the_caption_above_it():
    frame = np.full((200, 300), 90, np.uint8)
    picture = draw_boxes(frame, [((100, 80, 150, 120), "CC 0.91", "#ff0000")])
    assert (picture[80:121, 100:151] == 90).all()
    assert (picture[[79, 121], 99:152] == RED).all() and (picture[79:122, [99, 151]] == RED).all()
    rows, columns = np.nonzero((picture[:79] != 90).any(2))
    assert rows.min() > 60 and 100 <= columns.min() < columns.max() < 150
    assert (frame == 90).all()


@given(st.integers(1, 60), st.integers(1, 60), st.floats(-20, 80), st.floats(-20, 80))
def test_text_fits_any_frame_and_any_box(height, width, x, y):
    boxes = [((x, y, x + 5, y + 5), "a caption that is wider than the frame", "#ff0000")]
    picture = draw_boxes(np.full((height, width), 90, np.uint8), boxes, "note")
    assert picture.shape == (height, width, 3)
    assert min(height, width) < 16 or (picture != 90).any()
