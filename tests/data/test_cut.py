import re

import numpy as np
import pytest
from data.dicoms import write_dicom
from data.sites import write, write_clip
from PIL import Image

from fedcc.cli.main import main
from fedcc.data.pseudonyms import PATIENT_PATTERN

FRAMES = np.random.default_rng(0).integers(0, 256, (5, 16, 32), np.uint8)


@pytest.fixture
def cut(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return lambda *arguments, out="out": main(["cut", *map(str, arguments), "--out", str(tmp_path / out)])


def pseudonyms(folder):
    return {re.search(PATIENT_PATTERN, path.name)[0] for path in folder.iterdir()}


def test_a_cine_gives_its_pixels_and_nothing_else(tmp_path, cut):
    cine = write_dicom(tmp_path / "Rossi.dcm", FRAMES, PatientID="RSS123", PatientName="Rossi^Anna")
    assert cut(cine, "--every", 2) == 0
    files = sorted((tmp_path / "out").iterdir())
    assert [re.fullmatch(r"P[0-9a-f]{12}_[0-9a-f]{8}_(\d{6})\.png", file.name)[1] for file in files] == [
        "000000",
        "000002",
        "000004",
    ]
    for file, frame in zip(files, FRAMES[::2], strict=True):
        with Image.open(file) as image:
            assert np.array_equal(image, frame) and not image.info


def test_a_patient_keeps_one_pseudonym_for_each_key(tmp_path, cut):
    write_dicom(tmp_path / "in/IM1", FRAMES, PatientID="RSS123")
    clip = write_clip(tmp_path / "rss123_visit2.mp4", FRAMES)
    assert cut(tmp_path / "in") == cut(clip, "--patient-id", "^[^_]+") == 0
    assert len(list((tmp_path / "out").iterdir())) == 10 and len(pseudonyms(tmp_path / "out")) == 1
    assert (tmp_path / "config/fedcc/pseudonym.key").stat().st_mode & 0o777 == 0o600
    assert cut(clip, "--patient", "RSS124") == 0
    assert cut(tmp_path / "in", "--key", write(tmp_path / "other.key", "ab" * 32)) == 0
    assert len(pseudonyms(tmp_path / "out")) == 3


def test_frames_that_are_there_stay(tmp_path, cut):
    cine = write_dicom(tmp_path / "a.dcm", FRAMES, PatientID="1")
    cut(cine)
    edited = write(min((tmp_path / "out").iterdir()), "edited")
    assert cut(cine) == 0 and edited.read_text() == "edited"


def test_a_file_with_no_patient_fails_and_the_others_are_cut(tmp_path, cut, capsys):
    assert cut(write_clip(tmp_path / "a.mp4", FRAMES), write_dicom(tmp_path / "b.dcm", FRAMES, PatientID="1")) == 1
    assert "a.mp4: does not say whose it is" in capsys.readouterr().err
    assert len(list((tmp_path / "out").iterdir())) == 5


def test_a_mistyped_key_is_not_made_anew(tmp_path, cut):
    assert cut(write_dicom(tmp_path / "a.dcm", FRAMES, PatientID="1"), "--key", tmp_path / "typo.key") == 1
