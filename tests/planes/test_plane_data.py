import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from planes_data import PLANES, TABLE, picture, write_planes_db

from fedcc.cli.main import main
from fedcc.data.planes.fetal_planes_db import read_table
from fedcc.data.planes.site_planes import default_classes, load_plane_data, open_site
from fedcc.data.problems import Problems
from fedcc.errors import FedccError


def load(folder, classes=None, patient_id=None):
    site = open_site(folder, patient_id, None)
    return load_plane_data(site, classes or default_classes(site)).splits


def patients(frames):
    return {int(frame.patient.removeprefix("Patient")) for frame in frames}


def test_the_official_split_is_kept_and_validation_comes_from_its_training_patients(tmp_path):
    splits = load(write_planes_db(tmp_path))
    train, val, test = map(patients, splits.values())
    assert test == set(range(3, 25, 3))
    assert val and not train & val
    assert train | val == set(range(1, 25)) - test
    assert all(frame.classes == (int(frame.path.name[20]) - 1,) for frames in splits.values() for frame in frames)


def test_more_patients_move_nobody(tmp_path):
    few, many = (load(write_planes_db(tmp_path / str(count), range(1, count))) for count in (25, 40))
    assert all(patients(few[split]) <= patients(many[split]) for split in few)


def test_a_general_plane_can_be_a_class(tmp_path):
    splits = load(write_planes_db(tmp_path), ["Fetal brain", "Fetal abdomen"])
    assert [frame.patient for frames in splits.values() for frame in frames if frame.classes == (1,)] == ["Patient99"]


@given(
    st.sampled_from(";,\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "A title\n\n"]),
    st.sampled_from(["{}", '"{}"', " {} "]),
    st.integers(1, 9999),
)
def test_the_table_reads_the_same_however_it_is_saved(tmp_path_factory, delimiter, ending, start, cell, patient):
    rows = [
        ["Train ", "Image_name", "Patient_num", "Plane", "Brain_plane"],
        ["0", "A_1", f"{patient:05}", "Fetal brain", "Other"],
    ]
    file = tmp_path_factory.getbasetemp() / TABLE
    file.write_bytes((start + ending.join(delimiter.join(map(cell.format, row)) for row in rows)).encode())
    rows = read_table(file, problems := Problems())
    assert (rows["a_1"][1:], problems) == ((f"Patient{patient}", "Fetal brain", "Other", False), [])


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("Aloka;1 ", "Aloka;maybe", r"csv:2: needs a whole number"),
        ("Aloka;1 ", "Aloka;0", "its patient also has"),
        ("Patient00001_Plane3_1", "Patient00001_Plane3_7", "csv:2: names a picture that is not there"),
        ("Brain_plane", "Brain", "has no header"),
    ],
)
def test_a_mistake_in_the_table_is_named(tmp_path, old, new, reason):
    table = write_planes_db(tmp_path) / TABLE
    table.write_text(table.read_text().replace(old, new, 1))
    with pytest.raises(FedccError, match=reason):
        load(tmp_path)


def class_folders(folder, name, split=lambda patient: ""):
    for patient in range(30):
        for plane in range(2):
            (place := folder / split(patient) / PLANES[plane]).mkdir(parents=True, exist_ok=True)
            picture(plane, 2 * patient + plane).save(place / name.format(patient))
    return folder


def test_class_folders_are_split_by_patient_and_never_by_frame(tmp_path):
    with pytest.raises(FedccError, match="--patient-id"):
        load(class_folders(tmp_path, "mother{}_a.png"))
    groups = [{frame.patient for frame in frames} for frames in load(tmp_path, patient_id=r"mother\d+").values()]
    assert all(groups)
    assert sum(map(len, groups)) == 30


def test_split_folders_are_kept(tmp_path):
    class_folders(tmp_path, "Patient{}.png", lambda patient: "test" if patient < 5 else "train")
    splits = load(tmp_path)
    assert patients(splits["test"]) == set(range(5))
    assert patients(splits["train"]) | patients(splits["val"]) == set(range(5, 30))


def test_a_misspelt_plane_is_refused(tmp_path):
    with pytest.raises(FedccError, match=r"Trans-cerebellar; it has .*Trans-cerebellum"):
        load(write_planes_db(tmp_path), [*PLANES[:2], "Trans-cerebellar"])


def test_check_and_preflight_know_a_site_of_planes(tmp_path, capsys):
    write_planes_db(tmp_path / "db")
    (tmp_path / "site.yaml").write_text("data: db\noverlay: []")
    assert main(["check", str(tmp_path), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["frames"], summary["patients"], summary["splits"]["test"]) == (72, 24, dict.fromkeys(PLANES, 8))
    assert main(["preflight", str(tmp_path)]) == 0
    assert "72 frames" in capsys.readouterr().out


@pytest.mark.parametrize("split", ["train", "test"])
def test_one_picture_under_two_patients_is_refused(tmp_path, split):
    class_folders(tmp_path, "Patient{}.png", lambda patient: "test" if patient < 5 else "train")
    shutil.copy(tmp_path / "test" / PLANES[0] / "Patient0.png", tmp_path / split / PLANES[0] / "Patient77.png")
    with pytest.raises(FedccError, match="under patient Patient77 and not Patient0"):
        load(tmp_path)


def test_a_rare_copy_in_the_published_layout_is_counted_once(tmp_path):
    images = write_planes_db(tmp_path, range(1, 71)) / "Images"
    shutil.copy(images / "Patient00001_Plane3_1_of_3.png", images / "Patient00002_Plane3_1_of_3.png")
    assert sum(map(len, load(tmp_path).values())) == 209
    shutil.copy(images / "Patient00001_Plane3_1_of_3.png", images / "Patient00004_Plane3_1_of_3.png")
    with pytest.raises(FedccError, match="is the same picture as"):
        load(tmp_path)


def test_unreadable_frames_are_judged_by_split_and_plane(tmp_path):
    images = write_planes_db(tmp_path) / "Images"
    (images / "Patient00003_Plane3_1_of_3.png").write_bytes(b"")
    assert len(load(tmp_path)["test"]) == 23
    (images / "Patient00006_Plane3_1_of_3.png").write_bytes(b"")
    with pytest.raises(FedccError, match="2 of 8 test frames of class Trans-thalamic cannot be read"):
        load(tmp_path)
