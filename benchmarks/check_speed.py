"""Measures `fedcc check` on a large site, and the memory of training on it and of streaming a long clip.

    python benchmarks/check_speed.py [--frames 50000] [--format jpeg] [--minutes 10] [--work DIR]

The frames are phantom pictures at a scanner's size. One is encoded for each patient, and hard-linked under all
of her names, so the set-up is quick and small. The check knows files by their paths and reads every one;
only the disk has less to do than at a real site. Each measure is a fresh process with an empty FedCC cache at first.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from fedcc.models.weights import hub_weights_file

TRAINED_FRAMES = (100, 1_000)
FRAMES_PER_PATIENT, CLIP_HZ = 200, 25
SPLIT_OF_TENTH = ["train"] * 6 + ["val"] * 2 + ["test"] * 2
FORMATS = {"jpeg": ("jpg", "L"), "png": ("png", "L"), "png-rgb": ("png", "RGB")}

CHECK = "import sys; from fedcc.cli.main import main; sys.exit(main(['check', '.', '--json']))"
LOAD = """from pathlib import Path
from fedcc.data.site_data import load_site_data
from fedcc.settings.site import load_site_settings
load_site_data(load_site_settings(Path()), ['CC'])"""
TRAIN = """import sys
from pathlib import Path
from fedcc.data.dataset import examples_of
from fedcc.data.site_data import load_site_data
from fedcc.models.detector import Detector
from fedcc.models.weights import read_backbone_weights
from fedcc.settings.job import JobSettings
from fedcc.settings.site import load_site_settings
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Trainer
site, job = load_site_settings(Path()), JobSettings(blocks=1, image_size=56, head_width=16)
examples = examples_of(load_site_data(site, ['CC']), 'train', job)
model = Detector(job, read_backbone_weights(job.backbone, Path(sys.argv[2])).tensors)
stop = lambda work, done, total: sys.exit() if done >= int(sys.argv[1]) else None
Trainer(model, job, Hardware.of(site), stop).train(examples, 1, [0])"""
STREAM = """import pathlib, sys
from fedcc.data.frames import iter_frames
print(sum(1 for _ in iter_frames(pathlib.Path(sys.argv[1]))))"""


def write_site(site: Path, frames: int, form: str, size: tuple[int, int]) -> None:
    import numpy as np
    from PIL import Image

    from fedcc.data.phantom.exam import examine
    from fedcc.settings.phantom import PhantomSettings

    ending, mode = FORMATS[form]
    phantom = PhantomSettings(scanner="voluson_e10")
    drawn = [
        np.array(Image.fromarray(pixels).resize(size)) for patient in (0, 1) for pixels, _ in examine(phantom, patient)
    ]
    for folder in ("pictures", *(f"{kind}/{split}" for kind in ("images", "labels") for split in set(SPLIT_OF_TENTH))):
        (site / folder).mkdir(parents=True)
    per_patient = max(min(FRAMES_PER_PATIENT, frames // 10), 1)
    for patient in range(math.ceil(frames / per_patient)):
        pixels = np.roll(drawn[patient % len(drawn)], 16 * (patient // len(drawn)), axis=1)
        Image.fromarray(pixels).convert(mode).save(site / f"pictures/{patient}.{ending}", quality=90, compress_level=3)
    for frame in range(frames):
        patient = frame // per_patient
        tenth = patient % 10
        split, name = SPLIT_OF_TENTH[tenth], f"P{patient:04d}_{frame:06d}"
        os.link(site / f"pictures/{patient}.{ending}", site / f"images/{split}/{name}.{ending}")
        (site / f"labels/{split}/{name}.txt").write_text("0 0.512345 0.498765 0.212345 0.187654\n" * (frame % 5 < 2))
    (site / "data.yaml").write_text("train: images/train\nval: images/val\ntest: images/test\nnames: [CC]\n")
    (site / "site.yaml").write_text("data: data.yaml\npatient_id: '^P\\d+'\noverlay: [[0, 0, 1, 0.06]]\n")


def write_clips(site: Path, form: str, seconds: list[int]) -> None:
    """Encode one second, and repeat its packets."""
    import av
    from PIL import Image

    with av.open(str(site / "second.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", rate=CLIP_HZ)
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.bit_rate = 800, 600, 3_000_000
        for number in range(CLIP_HZ):
            image = Image.open(site / f"pictures/{number % 10}.{FORMATS[form][0]}")
            container.mux(stream.encode(av.VideoFrame.from_image(image.resize((800, 600)))))
        container.mux(stream.encode())
    for length in seconds:
        with av.open(str(site / "second.mp4")) as source, av.open(str(site / f"{length}.mp4"), "w") as target:
            stream = target.add_stream_from_template(source.streams.video[0])
            for second in range(length):
                source.seek(0)
                for packet in source.demux():
                    if packet.size:
                        shift = int(second / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        target.mux(packet)


def measure(site: Path, code: str, *arguments: str) -> tuple[float, float, str]:
    """The seconds, peak megabytes and output of a fresh process."""
    start = time.perf_counter()
    environment = os.environ | {"XDG_CACHE_HOME": str(site / "cache")}
    command = [sys.executable, "-c", code, *arguments]
    with subprocess.Popen(command, cwd=site, env=environment, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the measured process failed:\n{output[-2000:]}")
    return time.perf_counter() - start, usage.ru_maxrss / 1000, output


def set_up(site: Path, args: argparse.Namespace, clip_seconds: list[int]) -> None:
    write_site(site, args.frames, args.format, tuple(args.size))
    write_clips(site, args.format, clip_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=50_000)
    parser.add_argument("--format", choices=FORMATS, default="jpeg")
    parser.add_argument("--size", type=int, nargs=2, default=(1280, 852), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--minutes", type=float, default=10, help="of the long clip; 0 for no clips")
    parser.add_argument("--work", type=Path, help="where the temporary folder goes")
    args = parser.parse_args()
    clip_seconds = [max(round(args.minutes * factor), 1) for factor in (6, 60) if args.minutes]
    with tempfile.TemporaryDirectory(dir=args.work) as folder:
        site = Path(folder).absolute()
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(set_up, site, args, clip_seconds).result()
        print(f"{args.frames:,} {args.format} frames of {args.size[0]} x {args.size[1]}, {os.cpu_count()} cores")
        for title, code in (("first check", CHECK), ("second check", CHECK), ("load for training", LOAD)):
            seconds, megabytes, output = measure(site, code)
            assert code != CHECK or json.loads(output)["frames"] == args.frames
            print(f"{title:<18}{seconds:8.1f} s{args.frames / seconds:9,.0f} frames/s{megabytes:7,.0f} MB", flush=True)
        for frames in TRAINED_FRAMES:
            _, megabytes, _ = measure(site, TRAIN, str(frames), str(hub_weights_file("dinov2_small")))
            print(f"training a tiny model on the first {frames:,} frames{megabytes:7,.0f} MB", flush=True)
        for length in clip_seconds:
            seconds, megabytes, output = measure(site, STREAM, f"{length}.mp4")
            assert int(output) == length * CLIP_HZ
            title = f"{length} s clip"
            print(f"{title:<18}{seconds:8.1f} s{int(output) / seconds:9,.0f} frames/s{megabytes:7,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
