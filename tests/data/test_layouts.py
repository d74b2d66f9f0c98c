import json

import pytest
from data.sites import (
    DATA_YAML,
    HEIGHT,
    SPLIT_OF,
    WIDTH,
    assert_usual_frames,
    check,
    messages,
    picture,
    site_yaml,
    write,
    yolo_frames,
    yolo_site,
)


@pytest.mark.parametrize(
    "text",
    [
        DATA_YAML,
        "path: .\ntrain: [./images/train/]\nval: images\\val\ntest: images/test\nnames:\n  1: LV\n  0: CC\n",
        "names: [CC, no]\nnc: 2\n",
        "train: /home/anna/us/images/train\nval: C:\\us\\images\\val\ntest: images/test\nnames: [CC]",
        ("\ufeff" + DATA_YAML).replace("\n", "\r\n"),
        DATA_YAML.encode("utf-16"),
    ],
)
def test_ultralytics(tmp_path, text):
    write(yolo_site(tmp_path) / "data.yaml", text)
    assert_usual_frames(tmp_path)


def test_windows_and_macos_names(tmp_path):
    yolo_frames(tmp_path, "Images/{split}/{name}.JPG", "Labels/{split}/{name}.TXT")
    write(tmp_path / "data.yaml", DATA_YAML.replace("images", "Images"))
    for litter in ("Images/train/._P1_0.JPG", "Images/train/Thumbs.db", "Labels/train/classes.txt"):
        write(tmp_path / litter, "CC")
    site_yaml(tmp_path, data="data.yaml")
    assert_usual_frames(tmp_path)


def test_roboflow(tmp_path):
    export = tmp_path / "export"
    yolo_frames(export, "{split}/images/{name}_png.rf.9c.jpg", "{split}/labels/{name}_png.rf.9c.txt", {"val": "valid"})
    write(export / "data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['CC']")
    write(export / "README.roboflow.txt", "exported")
    site_yaml(tmp_path, data="export")
    assert_usual_frames(tmp_path)
    (tmp_path / "train/images").mkdir(parents=True)
    assert "could mean" in messages(tmp_path)[0]


def test_cvat(tmp_path):
    words = {"train": "Train", "val": "Validation", "test": "Test"}
    yolo_frames(tmp_path, "obj_{split}_data/{name}.PNG", "obj_{split}_data/{name}.txt", words)
    write(tmp_path / "obj.names", "CC\r\nLV\r\n\r\n")
    write(tmp_path / "Train.txt", "data/obj_Train_data/P1_0.PNG\n")
    site_yaml(tmp_path)
    assert_usual_frames(tmp_path)


def test_cvat_with_everything_in_train_is_told_to_split(tmp_path):
    yolo_frames(tmp_path, "obj_train_data/{name}.png", "obj_train_data/{name}.txt")
    write(tmp_path / "obj.names", "CC")
    site_yaml(tmp_path)
    assert [message.endswith("run `fedcc split`") for message in messages(tmp_path)] == [True, True]


def test_lists_of_frames(tmp_path):
    yolo_frames(tmp_path, "images/all/{name}.png", "labels/all/{name}.txt")
    for split in ("train", "val", "test"):
        names = [f"{patient}_{n}" for patient in SPLIT_OF if SPLIT_OF[patient] == split for n in (0, 1)]
        write(tmp_path / f"{split}.txt", "".join(f"data/images/all/{name}.png\r\n" for name in names))
    write(tmp_path / "data.yaml", "Train: train.txt\nValidation: val.txt\nTest: test.txt\nnames: {0: CC}\npath: .")
    site_yaml(tmp_path)
    assert_usual_frames(tmp_path)


def test_label_studio(tmp_path):
    yolo_frames(tmp_path, "images/0a1b2c3d-{name}.bmp", "labels/0a1b2c3d-{name}.txt")
    write(tmp_path / "classes.txt", "\ufeffCC\n")
    write(tmp_path / "notes.json", "{}")
    site_yaml(tmp_path)
    assert_usual_frames(tmp_path, split=False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DATA_YAML + "nc: 3", "`nc` is 3"),
        (DATA_YAML + "names: [LV, CC]", "data.yaml:5: `names` is already set on line 4"),
        (DATA_YAML + "kpt_shape: [2, 2]", "keypoints"),
        (DATA_YAML.replace("[CC, LV]", "{1: CC}"), "numbered from 0"),
        (DATA_YAML.replace("[CC, LV]", "CC, LV"), "should list the classes"),
        (DATA_YAML.replace("images/val", "images/valid"), "`images/valid` for val, which is not there"),
        ((DATA_YAML + "# città").encode("cp1252"), "UTF-8"),
    ],
)
def test_a_wrong_data_yaml_names_the_cause(tmp_path, text, cause):
    write(yolo_site(tmp_path) / "data.yaml", text)
    [message] = messages(tmp_path)
    assert cause in message


def test_two_frames_cannot_share_a_label(tmp_path):
    picture(yolo_site(tmp_path) / "images/train/P1_0.jpg")
    assert messages(tmp_path)[0].startswith("labels/train/P1_0.txt: could label")


def coco(patients, file_name="{name}.png", category=7):
    names = [f"{patient}_{number}" for patient in patients for number in (0, 1)]
    images = [{"id": n, "file_name": file_name.format(name=name)} for n, name in enumerate(names)]
    return {
        "images": [image | {"width": WIDTH, "height": HEIGHT} for image in images],
        "annotations": [
            {"image_id": n, "category_id": category, "bbox": [16, 9, 8, 2]} for n in range(0, len(names), 2)
        ],
        "categories": [{"id": 0, "name": "parts"}, {"id": category, "name": "CC"}],
    }


@pytest.mark.parametrize(
    ("image", "labels"),
    [
        ("{split}/{name}.png", "{split}/_annotations.coco.json"),
        ("images/{split}/{name}.png", "annotations/instances_{split}.json"),
        ("{split}2017/{name}.png", "annotations/instances_{split}2017.json"),
    ],
)
def test_coco_with_a_file_for_each_split(tmp_path, image, labels):
    for category, split in enumerate(("train", "val", "test"), start=1):
        values = coco([patient for patient in SPLIT_OF if SPLIT_OF[patient] == split], category=category)
        write(tmp_path / labels.format(split=split), json.dumps(values))
        for entry in values["images"]:
            picture(tmp_path / image.format(split=split, name=entry["file_name"][:-4]))
    site_yaml(tmp_path)
    assert_usual_frames(tmp_path)


def coco_site(root, change=lambda values: None):
    values = coco(SPLIT_OF, file_name="..\\..\\media\\upload\\3\\{name}.png")
    for patient in SPLIT_OF:
        for number in (0, 1):
            picture(root / f"images/{patient}_{number}.png")
    change(values)
    write(root / "result.json", "\ufeff" + json.dumps(values))
    site_yaml(root, data="result.json")
    return root


@pytest.mark.parametrize(
    "change",
    [
        lambda values: None,
        lambda values: values["annotations"].append(values["annotations"][0]),
        lambda values: values["annotations"][0].update(bbox=[], segmentation=[[16, 10, 20, 9, 24, 11]]),
        lambda values: values["annotations"][0].update(image_id="0", bbox=["16", 9.0, 8, 2]),
        lambda values: (
            values["images"][0].update(width=80, height=40),
            values["annotations"][0].update(bbox=[32, 18, 16, 4]),
        ),
    ],
)
def test_coco_in_one_file(tmp_path, change):
    assert_usual_frames(coco_site(tmp_path, change), split=False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda values: values["annotations"][1].update(bbox=[0.4, 0.4, 0.2, 0.1]), "in pixels, not fractions"),
        (lambda values: values["annotations"][1].update(category_id=3), "annotations[1] on"),
        (lambda values: values["annotations"][1].update(image_id=99), "no image has the id 99"),
        (lambda values: values["images"][0].update(width=HEIGHT, height=WIDTH), "EXIF"),
        (lambda values: values["images"][1].update(id=0), "several images have the id 0"),
        (lambda values: values["images"][1].pop("width"), "images[1].width"),
        (lambda values: values["images"].pop(), "`unlabelled: background`"),
        (lambda values: values["annotations"].clear(), "no box at all"),
    ],
)
def test_wrong_coco_names_the_cause(tmp_path, change, cause):
    assert cause in messages(coco_site(tmp_path, change))[0]


def test_a_folder_that_links_to_itself_is_read_once(tmp_path):
    (yolo_site(tmp_path) / "images/train/again").symlink_to(tmp_path / "images/train")
    assert len(check(tmp_path).frames) == 8
