import struct
import zlib
from pathlib import Path

import av
import numpy as np
import pydicom
import pytest
from data.dicoms import EXAMPLES, write_dicom
from data.sites import write, write_clip
from PIL import Image
from pydicom.uid import JPEGBaseline8Bit, JPEGLosslessSV1, RLELossless

from fedcc.data.frames import UnreadableFrame, iter_frames, read_frame

RAMP = np.arange(256, dtype=np.uint8).reshape(8, 32)


def luma(rgb):
    return np.asarray(rgb, float) @ [0.299, 0.587, 0.114]


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "a.tif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_stills(tmp_path, name, mode):
    Image.fromarray(RAMP).convert(mode).save(tmp_path / name)
    frame = read_frame(tmp_path / name)
    assert frame.dtype == np.uint8 and frame.flags.writeable and np.array_equal(frame, RAMP)


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
@pytest.mark.parametrize("factor", [257, 256, 16, 4, 1])
def test_16_bit_files_give_the_same_picture(tmp_path, name, factor):
    Image.fromarray(RAMP.astype(np.uint16) * factor).save(tmp_path / name)
    assert np.array_equal(read_frame(tmp_path / name), RAMP)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_exif_rotation_is_undone(tmp_path, name, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(RAMP, turns)).save(
        tmp_path / name, exif=exif, **({"quality": 100} if "jpg" in name else {})
    )
    np.testing.assert_allclose(read_frame(tmp_path / name), RAMP.astype(int), atol=2)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_cut_off_still_is_unreadable(tmp_path, name):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)).save(tmp_path / name)
    write(tmp_path / name, (tmp_path / name).read_bytes()[:-800])
    with pytest.raises(UnreadableFrame, match=name):
        read_frame(tmp_path / name)


@pytest.mark.parametrize("side", [5001, 60_000])
def test_a_huge_frame_is_refused_from_its_header_alone(tmp_path, side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    png = write(tmp_path / "a.png", b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    for path in (png, write_dicom(tmp_path / "a.dcm", RAMP, Rows=side, Columns=side)):
        with pytest.raises(UnreadableFrame, match="limit of 25 million pixels"):
            read_frame(path)


@pytest.mark.parametrize(
    ("pixels", "colours", "bits"),
    [
        (RAMP, "MONOCHROME2", 8),
        (255 - RAMP, "MONOCHROME1", 8),
        (RAMP.astype(np.uint16) * 16, "MONOCHROME2", 12),
        (4095 - RAMP.astype(np.uint16) * 16, "MONOCHROME1", 12),
        (np.dstack([RAMP] * 3), "RGB", 8),
        (np.dstack([RAMP, np.full_like(RAMP, 128), np.full_like(RAMP, 128)]), "YBR_FULL", 8),
    ],
)
@pytest.mark.parametrize("compression", [None, RLELossless])
def test_dicom_without_an_ending(tmp_path, pixels, colours, bits, compression):
    assert np.array_equal(read_frame(write_dicom(tmp_path / "1.2.840.7", pixels, colours, bits, compression)), RAMP)


@pytest.mark.parametrize("compression", [None, RLELossless])
def test_a_cine_keeps_its_order_and_axes(tmp_path, compression):
    frames = np.stack([RAMP, RAMP[::-1], RAMP[:, ::-1]])
    path = write_dicom(tmp_path / "cine.dcm", frames, compression=compression)
    assert np.array_equal(list(iter_frames(path)), frames)
    assert np.array_equal(read_frame(path, 2), frames[2])
    with pytest.raises(UnreadableFrame, match="no frame 3"):
        read_frame(path, 3)
    with pytest.raises(UnreadableFrame):
        list(iter_frames(write(path, path.read_bytes()[:-300])))


def test_pydicoms_rgb_example():
    header = pydicom.dcmread(EXAMPLES / "examples_rgb_color.dcm")
    assert header.PlanarConfiguration == 0
    expected = luma(np.frombuffer(header.PixelData, np.uint8).reshape(240, 320, 3))
    np.testing.assert_allclose(read_frame(EXAMPLES / "examples_rgb_color.dcm"), expected, atol=0.51)


def test_pydicoms_palette_example():
    header = pydicom.dcmread(EXAMPLES / "examples_palette.dcm")
    tables = [header[f"{colour}PaletteColorLookupTableData"].value for colour in ("Red", "Green", "Blue")]
    table = luma(np.stack([np.frombuffer(table, "<u2") // 256 for table in tables], axis=1))
    expected = table[np.frombuffer(header.PixelData, np.uint8).reshape(350, 800)]
    np.testing.assert_allclose(read_frame(EXAMPLES / "examples_palette.dcm"), expected, atol=0.51)


def test_pydicoms_ybr_jpeg_cine_example(tmp_path):
    header = pydicom.dcmread(EXAMPLES / "examples_ybr_color.dcm")
    assert header.file_meta.TransferSyntaxUID == JPEGBaseline8Bit
    jpegs = list(pydicom.encaps.generate_frames(header.PixelData, number_of_frames=30))
    frames = list(iter_frames(EXAMPLES / "examples_ybr_color.dcm"))
    assert len(frames) == 30
    for index in (0, 29):
        expected = luma(Image.open(write(tmp_path / "frame.jpg", jpegs[index])).convert("RGB"))
        np.testing.assert_allclose(frames[index], expected, atol=1.5)
    assert np.array_equal(read_frame(EXAMPLES / "examples_ybr_color.dcm", 29), frames[29])


def test_pydicoms_jpeg_2000_example():
    """It is the RGB example's picture, at twice the size."""
    large, small = (read_frame(EXAMPLES / f"examples_{name}.dcm") for name in ("jpeg2k", "rgb_color"))
    assert np.corrcoef(large.reshape(240, 2, 320, 2).mean(axis=(1, 3)).ravel(), small.ravel())[0, 1] > 0.9


@pytest.mark.skipif(pydicom.pixels.get_decoder(JPEGLosslessSV1).is_available, reason="a decoder is installed")
def test_a_missing_decoder_is_named():
    with pytest.raises(UnreadableFrame, match="python-gdcm"):
        read_frame(EXAMPLES / "SC_rgb_jpeg_gdcm.dcm")


def shaded(count):
    """Frames that are black on the left, and 8 greys lighter each on the right."""
    return [np.repeat([[0, min(8 * n, 255)]], 32, axis=1).repeat(32, axis=0).astype(np.uint8) for n in range(count)]


@pytest.mark.parametrize("form", [("a.mp4", "mpeg4", "yuv420p"), ("a.AVI", "mjpeg", "yuvj420p")])
def test_clips_keep_their_order_and_full_range(tmp_path, form):
    path = write_clip(tmp_path / form[0], shaded(33), *form[1:])
    frames = np.array(list(iter_frames(path)))
    assert frames.shape == (33, 32, 64) and frames[:, :, :16].max() <= 2
    np.testing.assert_allclose(frames[:, 16, 56], np.minimum(8 * np.arange(33), 255), atol=5)
    assert np.array_equal(read_frame(path, 20), frames[20])


def test_a_clip_is_turned_as_a_player_shows_it(tmp_path):
    path = write_clip(tmp_path / "a.mp4", shaded(33)[-2:])
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 0x10000, 0, -0x10000, 0)  # A quarter turn clockwise.
    frame = read_frame(write(path, bytes(content)))
    assert frame.shape == (64, 32) and frame[8, 16] < 5 and frame[56, 16] > 240


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
@pytest.mark.parametrize("extra_bytes", [-8, 20])
def test_a_cut_off_clip_does_not_just_end(tmp_path, name, extra_bytes):
    path = write_clip(tmp_path / name, shaded(50), "mjpeg", "yuvj420p")
    with av.open(str(path)) as container:
        middle = [packet.pos for packet in container.demux()][20]
    with pytest.raises(UnreadableFrame, match=name):
        list(iter_frames(write(path, path.read_bytes()[: middle + extra_bytes])))


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_a_clips_tags_need_not_be_utf8(tmp_path, name):
    content = write_clip(tmp_path / name, shaded(3)).read_bytes()
    assert b"Lavf" in content
    assert len(list(iter_frames(write(tmp_path / name, content.replace(b"Lavf", "città"[1:].encode("latin-1")))))) == 3


def test_a_playlist_named_like_a_clip_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "real.mp4", shaded(2))
    with pytest.raises(UnreadableFrame, match="no complete MP4 or AVI"):
        read_frame(write(tmp_path / "list.mp4", "ffconcat version 1.0\nfile real.mp4\n"))


def test_a_missing_file_is_named():
    with pytest.raises(UnreadableFrame, match="nowhere: cannot be read: No such file"):
        read_frame(Path("nowhere"))
