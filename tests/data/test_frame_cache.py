import numpy as np
import pytest
from PIL import Image

from fedcc.data import frame_cache
from fedcc.data.frame_cache import load_preprocessed_frame
from fedcc.data.preprocess import Preprocess
from fedcc.data.records import Frame

UNMASKED = Preprocess(56, False, ())


@pytest.fixture
def frame(tmp_path):
    Image.fromarray(np.full((56, 56), 100, np.uint8)).save(tmp_path / "frame.png")
    return Frame(tmp_path / "frame.png", "patient", 56, 56, (), ())


@pytest.mark.parametrize(("max_bytes", "expected_reads"), [(2**40, 1), (0, 3)])
def test_a_frame_is_decoded_once_while_there_is_memory(frame, monkeypatch, max_bytes, expected_reads):
    reads, read_frame = [], frame_cache.read_frame
    monkeypatch.setattr(frame_cache, "MAX_BYTES", max_bytes)
    monkeypatch.setattr(frame_cache, "read_frame", lambda *arguments: reads.append(1) or read_frame(*arguments))
    for _ in range(3):
        pixels = load_preprocessed_frame(frame, UNMASKED)
        assert (pixels == 100).all()
        pixels[:] = 0
    assert len(reads) == expected_reads


def test_a_new_overlay_or_a_changed_file_is_not_served_from_the_cache(frame):
    load_preprocessed_frame(frame, UNMASKED)
    assert not load_preprocessed_frame(frame, Preprocess(56, False, [(0, 0, 1, 1)])).any()
    Image.fromarray(np.full((112, 112), 7, np.uint8)).save(frame.path)
    assert (load_preprocessed_frame(frame, UNMASKED) == 7).all()
