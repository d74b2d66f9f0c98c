import io

import av
import numpy as np
import pydicom
import pytest
from data.dicoms import write_dicom
from data.sites import write
from PIL import Image
from pydicom.uid import JPEG2000Lossless, JPEGBaseline8Bit, RLELossless

from fedcc.data.frames import UnreadableFrame, frame_count, iter_frames, read_frame

NOISE = np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8)
FRAMES = [np.roll(NOISE[:96, :128], index, axis=1) for index in range(30)]


def encode_image(pixels, image_format, **options):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def encode_clip(path, codec, options=None, container_options=None, timestamps=range(30)):
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, rate=25, options=options)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.gop_size = 96, 128, 7
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for pixels, timestamp in zip(FRAMES, timestamps, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="gray")
            frame.pts = timestamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def assert_zeroed_blocks_are_detected(path, expected_count, offsets=None):
    content = path.read_bytes()
    assert len(list(iter_frames(path))) == expected_count
    for offset in offsets or np.linspace(len(content) // 8, len(content) - 6000, 12, dtype=int):
        write(path, content[:offset] + bytes(4096) + content[offset + 4096 :])
        with pytest.raises(UnreadableFrame, match=path.name):
            list(iter_frames(path))


@pytest.mark.parametrize(
    ("name", "image_format", "options"),
    [
        ("a.jpg", "JPEG", {}),
        ("a.jpg", "JPEG", {"optimize": True}),
        ("a.jpg", "JPEG", {"progressive": True}),
        ("a.jpg", "JPEG", {"restart_marker_rows": 1}),
        ("a.png", "PNG", {}),
        ("a.tif", "TIFF", {"compression": "jpeg"}),
        ("a.tif", "TIFF", {"compression": "tiff_adobe_deflate"}),
        ("a.tif", "TIFF", {"compression": "packbits"}),
    ],
)
def test_a_zeroed_block_in_a_still_is_detected(tmp_path, name, image_format, options):
    assert_zeroed_blocks_are_detected(write(tmp_path / name, encode_image(NOISE, image_format, **options)), 1)


def test_a_zeroed_end_of_a_jpeg_is_detected(tmp_path):
    content = encode_image(NOISE, "JPEG", optimize=True)
    assert_zeroed_blocks_are_detected(write(tmp_path / "a.jpg", content), 1, [len(content) - 4096, len(content) - 4098])


def test_valid_runs_of_zeros_in_a_jpeg_are_accepted(tmp_path):
    content = encode_image(np.pad(NOISE[:64, :64], 480), "JPEG", optimize=True)
    assert bytes(1024) in content
    commented = encode_image(NOISE, "JPEG", comment=b"a" + bytes(5000) + b"\xff\xd9")
    for valid in (content, content + bytes(4096), content[:-2] + bytes(1024) + content[-2:], commented):
        assert np.array_equal(read_frame(write(tmp_path / "a.jpg", valid)), Image.open(io.BytesIO(valid)))


@pytest.mark.filterwarnings("ignore:The decoded RLE segment")
@pytest.mark.parametrize("syntax", [JPEGBaseline8Bit, JPEG2000Lossless, RLELossless])
def test_a_zeroed_block_in_a_dicom_cine_is_detected(tmp_path, syntax):
    path = write_dicom(tmp_path / "a.dcm", np.stack([NOISE, NOISE]), compression=RLELossless)
    if syntax != RLELossless:
        dataset = pydicom.dcmread(path)
        stream = encode_image(NOISE, "JPEG" if syntax == JPEGBaseline8Bit else "JPEG2000", no_jp2=True)
        dataset.PixelData, dataset.file_meta.TransferSyntaxUID = pydicom.encaps.encapsulate([stream] * 2), syntax
        dataset.save_as(path)
    assert_zeroed_blocks_are_detected(path, 2)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
@pytest.mark.parametrize("codec", ["libx264", "mpeg4", "mjpeg"])
def test_a_zeroed_block_in_a_clip_is_detected(tmp_path, name, codec):
    assert_zeroed_blocks_are_detected(encode_clip(tmp_path / name, codec), 30)


def test_a_lost_fragment_of_an_mp4_is_detected(tmp_path):
    path = encode_clip(tmp_path / "a.mp4", "mpeg4", container_options={"movflags": "frag_keyframe+empty_moov"})
    content = path.read_bytes()
    assert_zeroed_blocks_are_detected(path, 30, [content.index(b"moof", len(content) // 2) - 4])


def test_an_avi_with_dropped_frames_is_intact(tmp_path):
    path = encode_clip(tmp_path / "a.avi", "mpeg4", timestamps=[index + index // 7 * 2 for index in range(30)])
    assert len(list(iter_frames(path))) == 30


def test_h264_that_was_trimmed_at_an_open_gop_is_intact(tmp_path):
    parameters = "open-gop=1:keyint=14:min-keyint=14:bframes=3:b-adapt=0:scenecut=0"
    source = encode_clip(tmp_path / "a.mp4", "libx264", {"x264-params": parameters})
    with av.open(str(source)) as reader, av.open(str(tmp_path / "b.mp4"), "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        packets = [packet for packet in reader.demux() if packet.size]
        start = [index for index, packet in enumerate(packets) if packet.is_keyframe][1]
        origin = packets[start].pts
        for packet in packets[start:]:
            packet.pts, packet.dts, packet.stream = packet.pts - origin, packet.dts - origin, stream
            writer.mux(packet)
    assert np.array_equal(list(iter_frames(tmp_path / "b.mp4")), list(iter_frames(source))[14:])


def test_an_avi_that_ends_with_a_dropped_frame_is_intact(tmp_path):
    content = bytearray(encode_clip(tmp_path / "a.avi", "mjpeg").read_bytes())
    del content[content.rindex(b"idx1") :]
    content += b"00dc\0\0\0\0"
    for offset, increment in ((content.index(b"strh") + 40, 1), (content.index(b"movi") - 4, 8)):
        value = int.from_bytes(content[offset : offset + 4], "little") + increment
        content[offset : offset + 4] = value.to_bytes(4, "little")
    content[4:8] = (len(content) - 8).to_bytes(4, "little")
    path = write(tmp_path / "a.avi", bytes(content))
    assert (frame_count(path), len(list(iter_frames(path)))) == (31, 30)
