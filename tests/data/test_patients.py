import csv

import pytest
from data.sites import (
    DATA_YAML,
    SPLIT_OF,
    assert_usual_frames,
    check,
    messages,
    site_yaml,
    write,
    yolo_frames,
    yolo_site,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fedcc.data.patient_table import read_patient_table
from fedcc.data.problems import Problems


def table(header="file,patient", row="{name}.png,{patient}", end="\n"):
    rows = [row.format(name=f"{p}_{n}", patient=p, split=SPLIT_OF[p]) for p in SPLIT_OF for n in (0, 1)]
    return end.join([header, *rows, ""])


def table_site(root, content):
    write(root / "patients.csv", content)
    return yolo_site(root, patient_id=None, patient_csv="patients.csv")


@pytest.mark.parametrize("pattern", [r"^P\d+", r"^(P\d+)_\d", r"^(?P<patient>(P|Q)\d+)_(\d)", r"^images/\w+/(P\d+)_"])
def test_patterns(tmp_path, pattern):
    assert_usual_frames(yolo_site(tmp_path, patient_id=pattern))


def test_a_folder_for_each_patient(tmp_path):
    yolo_frames(tmp_path, "images/{split}/{patient}/{name}.png", "labels/{split}/{patient}/{name}.txt")
    write(tmp_path / "data.yaml", DATA_YAML)
    site_yaml(tmp_path, patient_id="([^/]+)/[^/]+$")
    assert_usual_frames(tmp_path)


def test_with_neither_source_the_message_shows_both(tmp_path):
    [message] = messages(yolo_site(tmp_path, patient_id=None))
    assert "patient_id: '" in message and "patient_csv: " in message


def test_each_frame_that_the_pattern_misses_is_named(tmp_path):
    found = messages(yolo_site(tmp_path, patient_id="P[1-3]"))
    assert [message.split(":")[0] for message in found] == ["images/test/P4_0.png", "images/test/P4_1.png"]


def test_spellings_of_one_patient_do_not_hide_a_leak(tmp_path):
    [message] = messages(table_site(tmp_path, table().replace(",P4", ",p01")))
    assert message.startswith("patient P1 is in train (images/train/P1_0.png) and test (images/test/P4_0.png)")


@pytest.mark.parametrize(
    "content",
    [
        table(),
        "\ufeff" + table("File;Patient ID;", "{name}.PNG; {patient} ;", "\r\n") + ";;\r\n",
        "sep=;\n" + table("Patient_num;Plane;Image_name ", "{patient};3,5;{name}"),
        "Export of March\n\n" + table("filename\tpatient", "{split}\\{name}.png\t{patient}", "\r"),
        table('"path","note","patient"', '"images/{split}/{name}.png","two\nlines, too","{patient}"'),
        table() + table(),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, content):
    assert_usual_frames(table_site(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table().encode("utf-16"), "patients.csv:1: is not UTF-8"),
        (table().replace(",P2", ",Nicolò").encode("cp1252"), "patients.csv:4: is not UTF-8"),
        (table("a,b"), "patients.csv:1: has no header"),
        (table() + "P1_0.png,P2\n", "patients.csv:10: gives `P1_0.png` to `P2`, but line 2"),
        (table().replace(",P2", ",1.23457E+11"), "patients.csv:4: a spreadsheet has rounded"),
        (table().replace(",P2", ",Rossi, Anna"), "patients.csv:4: has more cells"),
        (table().replace(",P2", ',"P\n2"'), "patients.csv:5: a cell has a line break"),
        (table().replace(",P2", ",#N/A"), "P2_0.png: has no row with a patient"),
    ],
)
def test_a_wrong_table_names_the_cause(tmp_path, content, cause):
    assert cause in messages(table_site(tmp_path, content))[0]


def test_a_name_that_fits_two_folders_is_refused(tmp_path):
    table_site(tmp_path, table())
    for kind, ending in (("images", "png"), ("labels", "txt")):
        (tmp_path / f"{kind}/train/more").mkdir()
        (tmp_path / f"{kind}/train/P2_0.{ending}").rename(tmp_path / f"{kind}/train/more/P1_0.{ending}")
    assert [problem.line for problem in check(tmp_path).problems] == [2]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.from_regex(r'[A-Zé][a-z0-9,;"|]{0,6}x', fullmatch=True), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_any_table_from_a_csv_writer_reads_back(tmp_path, patients, delimiter, quoting):
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("file", "patient"), *enumerate(patients)])
    rows = read_patient_table(tmp_path / "t.csv", Problems()).rows
    assert rows == {str(number): (patient, number + 2) for number, patient in enumerate(patients)}
