"""Times `fedcc predict` on a clip and on one frame, and the model alone beside YOLO26n.

    python benchmarks/predict_speed.py MODEL FRAMES_FOLDER [--frames 3000] [--parts clip still runtimes memory]

The clip is H.264, made of the folder's pictures at the first one's size. Commands are timed whole: start, decoding,
the model and every output. The models alone get decoded frames, and take turns. YOLO26n needs the `benchmarks` extra.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np
from harness import BIN, hardware, timed
from PIL import Image

from fedcc.data.problems import Problems
from fedcc.data.walk import walk
from fedcc.inference.export import converted
from fedcc.inference.runtime import COMPILE_OPTIONS, STATIC_AFTER_FRAMES, Runtime, import_openvino
from fedcc.models.model_file import read_model

PARTS = ("still", "clip", "runtimes", "memory")
FRAMES_PER_PICTURE = 10
SAMPLE_FRAMES, REPEATS = 600, 5
WARM_UP_FRAMES = STATIC_AFTER_FRAMES + 1
YOLO_STRIDE_PX = 32


def write_clip(file: Path, pictures: Sequence[np.ndarray], frames: int) -> Path:
    """Each picture drifts for a few frames, so that no two frames are the same."""
    with av.open(file, "w") as container:
        stream = container.add_stream("h264", 25, {"preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape
        for number in range(frames):
            picture, shift = divmod(number, FRAMES_PER_PICTURE)
            pixels = np.roll(pictures[picture % len(pictures)], shift, axis=1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
        container.mux(stream.encode())
    return file


def rate(work: Callable[[Sequence[np.ndarray]], object], frames: Sequence[np.ndarray]) -> float:
    work(frames[:WARM_UP_FRAMES])
    started = time.monotonic()
    work(frames)
    return len(frames) / (time.monotonic() - started)


def compile_yolo(height: int, width: int) -> Callable[[Sequence[np.ndarray]], object]:
    """Untrained YOLO26n at its fastest: fused, at one fixed size, with no NMS, and with a frame for each core."""
    import torch

    from fedcc.models.yolo import import_ultralytics

    network = import_ultralytics().nn.tasks.DetectionModel("yolo26n.yaml", nc=9, verbose=False).eval()
    network.end2end = True
    network.fuse(verbose=False).model[-1].export = True
    program = torch.onnx.export(network, (torch.zeros(1, 3, height, width),), verbose=False)
    core = (openvino := import_openvino()).Core()
    graph = core.read_model(program.model_proto.SerializeToString())
    compiled = core.compile_model(graph, "CPU", COMPILE_OPTIONS | {"PERFORMANCE_HINT": "THROUGHPUT"})
    queue = openvino.AsyncInferQueue(compiled, 2 * compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"))

    def detect(frames: Sequence[np.ndarray]) -> None:
        for frame in frames:
            pixels = cv2.resize(frame, (width, height)) / np.float32(255)
            queue.start_async(np.repeat(pixels[None, None], 3, axis=1))
        queue.wait_all()

    return detect


def runtimes(model: Path, frames: Sequence[np.ndarray]) -> None:
    import onnxruntime

    from fedcc.data.preprocess import Preprocess

    settings, exported = read_model(model).card.settings, converted(model, None)
    session, runtime = onnxruntime.InferenceSession(exported), Runtime(exported)
    size = Preprocess(settings.image_size, settings.square, ()).size(*frames[0].shape)
    detect_with_yolo = compile_yolo(*(side + -side % YOLO_STRIDE_PX for side in size))
    contenders = {
        "YOLO26n in OpenVINO": detect_with_yolo,
        "OpenVINO": lambda some: list(runtime.detect(some)),
        "ONNX Runtime": lambda some: [session.run(None, {"frame": frame}) for frame in some],
    }
    rates = np.median([[rate(work, frames) for work in contenders.values()] for _ in range(REPEATS)], axis=0)
    for name, value in zip(contenders, rates, strict=True):
        print(f"{name}: {value:.1f} frames/s, {value / rates[0]:.2f}x, without decoding or output", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder")
    parser.add_argument("--frames", type=int, default=3000)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    print(hardware(), flush=True)
    files = walk(args.folder, Problems()).pictures[:150]
    size = [side // 2 * 2 for side in Image.open(files[0]).size]
    pictures = [np.asarray(Image.open(file).convert("L").resize(size)) for file in files]
    with tempfile.TemporaryDirectory() as scratch:
        from huggingface_hub.constants import HF_HOME

        os.environ |= {"HF_HOME": HF_HOME, "XDG_CACHE_HOME": scratch}
        predict = partial(timed, BIN / "fedcc", "predict", args.model, "--no-mask", "--out")
        print(f"One frame, on the model's first use: {predict(f'{scratch}/first', files[0]).seconds:.1f} s")
        export = timed(BIN / "fedcc", "export", args.model, "--out", f"{scratch}/model.onnx")
        print(f"Its conversion ends {export.seconds:.1f} s later")
        if "still" in args.parts:
            print(f"One frame: {predict(f'{scratch}/still', files[0]).seconds:.1f} s")
            print(f"fedcc --help: {min(timed(BIN / 'fedcc', '--help').seconds for _ in range(5)):.2f} s")
        if "runtimes" in args.parts:
            runtimes(args.model, list(islice(cycle(pictures), min(args.frames, SAMPLE_FRAMES))))
        for part, frames in (("clip", args.frames), ("memory", 10 * args.frames)):
            if part in args.parts:
                seconds, peak_mb = predict(f"{scratch}/{part}", write_clip(Path(scratch, "clip.mp4"), pictures, frames))
                print(f"{frames} frames of {size}: {frames / seconds:.2f} frames/s, peak {peak_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
