import csv
import json
import shutil

import numpy as np
import SimpleITK
from PIL import Image
from planes_data import TABLE, picture, write_planes_db

from fedcc.cli.main import main
from fedcc.data.corpus.frames import corpus_frames


def save(image, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".mha":
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(np.array(image), isVector=False), file, useCompression=True)
    else:
        image.save(file, quality=98)


def curate(out, *arguments):
    assert main(["curate", *map(str, arguments), "--out", str(out)]) == 0
    sources = json.loads((out / "corpus.json").read_text())["sources"]
    return {
        source: {verdict: count for verdict, count in counts.items() if count} for source, counts in sources.items()
    }


def test_the_six_downloads(tmp_path):
    root, mask = tmp_path / "downloads", Image.fromarray(255 * np.tri(60, 80, dtype=np.uint8))
    save(picture(0, 900), root / "HC18/training_set/000_HC.png")
    save(mask, root / "HC18/training_set/000_HC_Annotation.png")
    save(picture(1, 901), root / "HC18/test_set/000_HC.png")
    write_planes_db(root / "FPDB", range(1, 4))
    save(picture(0, 900), root / "Africa/Egypt/saved_again.jpg")
    save(picture(1, 3 * 3 + 1), root / "Africa/Egypt/a_test_frame_renamed.png")
    save(Image.new("L", (80, 60), 128), root / "Africa/Egypt/flat.png")
    (root / "Africa/Egypt/cut.png").write_bytes(b"\x89PNG")
    fabd = root / "FABD/Fetal Abdominal Structures Segmentation Dataset"
    save(picture(2, 902).resize((1024, 768)), fabd / "IMAGES/P01_IMG1.png")
    save(mask, fabd / "IMAGES/unnamed.png")
    save([picture(2, 903)] * 3, root / "IPSFH/image_mha/00001.mha")
    save(mask, root / "IPSFH/label_mha/00001.mha")
    sweep = [
        picture(0, 904),
        picture(0, 904),
        np.array(picture(1, 905)) // 8,
        picture(1, 906),
        np.zeros((60, 80), np.uint8),
    ]
    save(sweep, root / "ACOUSLIC/images/stacked_fetal_ultrasound/a.mha")
    save([mask] * 5, root / "ACOUSLIC/masks/stacked_fetal_abdomen/a.mha")

    assert curate(tmp_path / "corpus", root) == {
        "ACOUSLIC": {"kept": 2, "duplicate": 1, "dark": 2, "mask": 1},
        "Africa": {"kept": 1, "held out": 1, "flat": 1, "unreadable": 1},
        "FABD": {"kept": 1, "mask": 1},
        "FPDB": {"kept": 7, "held out": 3},
        "HC18": {"kept": 1, "duplicate": 1, "mask": 1},
        "IPSFH": {"kept": 1, "mask": 1},
    }
    with (tmp_path / "corpus/manifest.csv").open() as manifest:
        kept = [row for row in csv.DictReader(manifest) if row["file"]]
    assert sorted(tmp_path / "corpus" / row["file"] for row in kept) == corpus_frames(tmp_path / "corpus")
    assert [row["frame"] for row in kept if row["source"] == "ACOUSLIC"] == ["0", "3"]
    assert Image.open(tmp_path / "corpus/frames/FABD/0000001.jpg").size == (512, 384)


def test_frames_of_the_planes_set_stay_out_unless_its_table_clears_them(tmp_path):
    write_planes_db(tmp_path / "db", range(1, 4))
    save(picture(0, 900), tmp_path / "db/Images/other.png")
    assert curate(tmp_path / "a", tmp_path / "db/Images") == {"Images": {"kept": 1, "held out": 10}}
    cleared = curate(tmp_path / "b", tmp_path / "db/Images", "--hold-out", tmp_path / "db" / TABLE)
    assert cleared == {"Images": {"kept": 8, "held out": 3}}


def test_a_sites_test_patients_stay_out_and_its_overlay_is_hidden(tmp_path):
    site = tmp_path / "site"
    for number, split in enumerate(["train", "val", "test"]):
        save(picture(0, number), site / f"images/{split}/mother{number}_a.png")
        (site / "labels" / split).mkdir(parents=True)
        (site / f"labels/{split}/mother{number}_a.txt").write_text("0 0.5 0.7 0.2 0.2")
    (site / "data.yaml").write_text("train: images/train\nval: images/val\ntest: images/test\nnames: [CC]")
    (site / "site.yaml").write_text("data: data.yaml\npatient_id: '^mother\\d+'\noverlay: [[0, 0, 1, 0.3]]")
    save(picture(1, 7), tmp_path / "archive/mother002_b.png")
    save(picture(1, 8), tmp_path / "archive/mother1_b.png")
    shutil.copy(site / "images/test/mother2_a.png", tmp_path / "archive/export.png")
    assert curate(tmp_path / "a", tmp_path / "archive", "--hold-out", site) == {"archive": {"kept": 1, "held out": 2}}
    assert curate(tmp_path / "b", site) == {"site": {"kept": 2, "held out": 1}}
    assert np.array(Image.open(tmp_path / "b/frames/site/0000001.jpg"))[:14].max() < 5
