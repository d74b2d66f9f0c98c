import pytest
from data.sites import BOX, write
from hypothesis import given
from hypothesis import strategies as st

from fedcc.data.labels.yolo_rows import parse_row, read_label_file, split_row
from fedcc.data.problems import Problems


def read(tmp_path, content):
    problems = Problems()
    boxes = read_label_file(str(write(tmp_path / "a.txt", content)), ["CC", "LV"], problems)
    return [tuple(box) for box in boxes], problems


@pytest.mark.parametrize(
    "content",
    [
        "0 0.5 0.5 0.2 0.1",
        "0 0,5 0,5 0,2 0,1\n",
        "0,0.5,0.5,0.2,0.1\n",
        "0, 0.5, 0.5, 0.2, 0.1,\n",
        "0, 0,5, 0,5, 0,2, 0,1\n",
        "0;0,5;0,5;0,2;0,1;;\n;;;;\n",
        '0,"0,5","0,5","0,2","0,1"\n',
        '"0","0.5","0.5","0.2","0.1"\n',
        "0 ,0.5 ,0.5 ,0.2 ,0.1\n",
        "\ufeff0 0.5 0.5 0.2 0.1\r\n\r\n",
        "\r\n  0\t0.5\t0.5\u00a00.2   0.1  \r",
        "0.0 .5 5e-1 2E-01 +0.10\n",
        "# checked\n0 0.5 0.5 0.2 0.1 # genu\n",
        "0 0.5 0.5 0.2 0.1\n0 0.50 0.50 0.20 0.10\n",
        "0 0.4 0.5 0.5 0.45 0.6 0.55\n",
        "0 0.5 0.5 0.2 0.1\n0 0.4 0.45 0.6 0.45 0.6 0.55 0.4 0.55\n",
    ],
)
def test_forms_of_one_box(tmp_path, content):
    assert read(tmp_path, content) == ([("CC", BOX)], [])


def test_polygon_and_box_in_one_file(tmp_path):
    boxes, _ = read(tmp_path, "1 0.1 0.2 0.3 0.1 0.25 0.4\n0 0.5 0.5 0.2 0.1\n")
    assert boxes == [("LV", (0.1, 0.1, 0.3, 0.4)), ("CC", BOX)]


@pytest.mark.parametrize("row", ["0 0.9000004 0.5 0.2 0.1", "0 0.8000004 0.45 1.0000004 0.45 0.9 0.55"])
def test_a_rounding_error_is_clipped_in_silence(tmp_path, row):
    assert read(tmp_path, row) == ([("CC", (0.8000004, 0.45, 1.0, 0.55))], [])


def test_a_box_far_past_the_edge_is_clipped_with_a_warning(tmp_path):
    boxes, [problem] = read(tmp_path, "0 0.9 0.5 0.4 0.1")
    assert (boxes, problem.severity, problem.line) == ([("CC", (0.7, 0.45, 1.0, 0.55))], "warning", 1)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 480 330 96 40", "divide pixels"),
        ("0,0,5,0,5,0,2,0,1", "no fraction"),
        ("0 ,5 ,5 ,2 ,1", "no fraction"),
        ("0 0.5 0.5 0.2 0.1 0.93", "confidences"),
        ("0 0.5 0.5 0.2", "4 values"),
        ("2 0.5 0.5 0.2 0.1", "from 0 to 1"),
        ("-1 0.5 0.5 0.2 0.1", "class -1"),
        ("CC 0.5 0.5 0.2 0.1", "'CC' is not a number"),
        ("0 nan 0.5 0.2 0.1", "'nan' is not a number"),
        ("0 0.5 0.5 0 0.1", "no area"),
    ],
)
def test_a_bad_row_names_its_line(tmp_path, row, cause):
    _, [problem] = read(tmp_path, f"0 0.5 0.5 0.2 0.1\n\n{row}\n")
    assert problem.severity == "error"
    assert str(problem).startswith(f"{tmp_path / 'a.txt'}:3: ")
    assert cause in problem.message


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_other_encodings_are_named(tmp_path, encoding):
    boxes, [problem] = read(tmp_path, "0 0.5 0.5 0.2 0.1".encode(encoding))
    assert not boxes and "UTF-8" in problem.message


def test_a_huge_file_is_refused(tmp_path):
    assert "limit of 1 MB" in read(tmp_path, " " * 1_000_001)[1][0].message


sides = st.lists(st.integers(0, 1000), min_size=2, max_size=2, unique=True).map(sorted)
styles = st.sampled_from([(" ", "."), (" ", ","), ("\t", ","), (";", ","), (",", "."), (", ", "."), (", ", ",")])


@given(sides, sides, styles)
def test_any_box_survives_any_locale(xs, ys, style):
    separator, mark = style
    values = (sum(xs) / 2000, sum(ys) / 2000, (xs[1] - xs[0]) / 1000, (ys[1] - ys[0]) / 1000)
    row = separator.join(["0", *(str(value).replace(".", mark) for value in values)])
    box, _ = parse_row(split_row(row), ["CC"])
    assert box.xyxy == pytest.approx((xs[0] / 1000, ys[0] / 1000, xs[1] / 1000, ys[1] / 1000))


@given(st.lists(st.sampled_from(["0", "1", "0.5", "0,3", "-0.01", "1e999", "x", ",", "."]), min_size=1, max_size=9))
def test_any_row_gives_a_box_inside_the_frame_or_a_reason(fields):
    try:
        (_, (x0, y0, x1, y1)), _ = parse_row(split_row("0 " + " ".join(fields)), ["CC"])
    except ValueError:
        return
    assert 0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1
