import pytest
from data.sites import BOX, ROW, load, messages, site_yaml, write, yolo_site
from planes_data import PLANES, write_planes_db

from fedcc.cli.main import main
from fedcc.data.planes.site_planes import load_plane_data
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.site import load_site_settings


def test_boxes_are_dropped_and_the_export_need_not_name_the_class(tmp_path):
    yolo_site(tmp_path, class_names={"LV": "ventricle"}, unlabelled_classes=["palate", "ventricle", "NT"])
    write(tmp_path / "labels/val/P3_0.txt", "1 0.2 0.2 0.1 0.1\n" + ROW)
    data = load(tmp_path, ["ventricle", "CC", "palate"])
    assert data.unlabelled_classes == (0, 2)
    assert (data.splits["val"][0].boxes_xyxy, data.splits["val"][0].classes) == ((BOX,), (1,))
    assert "1 boxes of ventricle are dropped" in messages(tmp_path, "warning")[0]
    assert main(["check", str(tmp_path), "--no-page", "--classes", "CC", "palate"]) == 0
    assert main(["check", str(tmp_path), "--no-page", "--classes", "CC", "IT"]) == 1


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["LV"], "the job's name is `ventricle`"),
        (["Ventricle"], "the job's name is `ventricle`"),
        (["palate, NT"], "as one name"),
        (["CC", "ventricle"], "lists every class"),
    ],
)
def test_check_refuses_a_wrong_list_without_a_job(tmp_path, names, expected):
    assert expected in messages(yolo_site(tmp_path, class_names={"LV": "ventricle"}, unlabelled_classes=names))[0]


def test_a_job_needs_one_labelled_class(tmp_path):
    with pytest.raises(FedccError, match="lists every class") as caught:
        load(yolo_site(tmp_path, unlabelled_classes=["palate"]), ["palate"])
    assert caught.value.kind == ErrorKind.CLASSES


@pytest.mark.parametrize("value", ["palate", [1], [""], {"palate": True}])
def test_the_value_is_a_list_of_names(tmp_path, value):
    with pytest.raises(FedccError, match="unlabelled_classes: write a list of class names"):
        load_site_settings(site_yaml(tmp_path, unlabelled_classes=value))


def test_frames_of_an_unlabelled_plane_are_dropped_and_need_not_exist(tmp_path):
    site = load_site_settings(site_yaml(write_planes_db(tmp_path), unlabelled_classes=[PLANES[1]]))
    (tmp_path / "Images/Patient00001_Plane3_2_of_3.png").unlink()
    data = load_plane_data(site, PLANES, ["test"])
    frames = [frame for frames in data.splits.values() for frame in frames]
    assert data.unlabelled_classes == (1,)
    assert sorted(frame.classes for frame in frames) == [(0,)] * 24 + [(2,)] * 24
    assert len({frame.digest for frame in frames}) == 48
