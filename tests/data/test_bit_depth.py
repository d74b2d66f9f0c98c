import cv2
import numpy as np
import pytest
from data.dicoms import write_dicom
from PIL import Image, ImageDraw

from fedcc.data.frames import iter_frames, read_frame
from fedcc.data.readers.grey import to_grey

EXPECTED = np.random.default_rng(0).gamma(2, 30, (120, 160)).clip(0, 255).astype(np.uint8)


def render_annotation(kind):
    """Values up to 65535, and 0 where the frame shows."""
    layer = np.zeros(EXPECTED.shape, np.uint16)
    if kind == "pixel":
        layer[5, 5] = 65535
    elif kind == "hot pixels":
        layer[::20, ::20] = np.linspace(5000, 65535, 48).reshape(6, 8)
    elif kind == "banner":
        layer[:30] = 8191
    else:
        ImageDraw.Draw(text := Image.new("L", (160, 120))).text((2, 2), "ROSSI MARIA 21w3d\nGE Voluson E10", 255)
        layer = np.array(text).astype(np.uint16) * 257
    return layer


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.dcm", "rgb.png", "rgb.tif"])
@pytest.mark.parametrize("bits", [8, 10, 12])
@pytest.mark.parametrize("kind", ["pixel", "hot pixels", "banner", "text"])
def test_outliers_and_text_do_not_set_the_depth(tmp_path, name, bits, kind):
    layer = render_annotation(kind)
    pixels = np.maximum(EXPECTED.astype(np.uint16) << (bits - 8), layer)
    if name == "a.dcm":
        write_dicom(tmp_path / name, pixels, bits=16)
    else:
        cv2.imwrite(tmp_path / name, np.dstack([pixels] * 3) if "rgb" in name else pixels)
    frame = read_frame(tmp_path / name)
    assert np.array_equal(frame[layer == 0], EXPECTED[layer == 0])
    assert (frame[layer > 4095] == 255).all()


@pytest.mark.parametrize("divisor", [1, 4, 10])
def test_a_dark_16_bit_frame_is_not_clipped(divisor):
    assert np.array_equal(to_grey((EXPECTED // divisor).astype(np.uint16) * 257), EXPECTED // divisor)


def test_bright_tissue_beside_a_noisy_background_is_not_annotation():
    pixels = EXPECTED.astype(np.uint16)
    pixels[:, :40] = 30_000 + 100 * pixels[:, :40]
    assert np.array_equal(to_grey(pixels), pixels >> 8)


@pytest.mark.parametrize("name", ["a.dcm", "a.tif"])
def test_all_frames_of_a_file_have_one_depth(tmp_path, name):
    expected = np.stack([EXPECTED // 8, EXPECTED])
    pixels = expected.astype(np.uint16) << 4
    if name == "a.dcm":
        write_dicom(tmp_path / name, pixels, bits=16)
    else:
        cv2.imwritemulti(tmp_path / name, list(pixels))
    assert np.array_equal(list(iter_frames(tmp_path / name)), expected)
