"""Training frames/s of the shipped jobs beside a plain timm + peft model, loading included.

    python benchmarks/training_speed.py SITE --classes CSP [--frames 24] [--set KEY=VALUE]...

The plain model has LoRA on every block's `qkv`, the paper's head, and `fedcc_fedavg`'s input shape, augmentation, loss,
autocast and micro-batch. Each figure is one whole round, after a first round has filled the caches. On a GPU, give
`--frames 4000`; its utilisation is sampled through nvidia-ml-py.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean

import timm
import torch
from harness import PROJECT, hardware
from peft import LoraConfig, get_peft_model

from fedcc.data.dataset import Batch, Draw, Example, FrameDataset, collate, examples_of
from fedcc.data.site_data import load_site_data
from fedcc.federation.job_folder import read_job_settings
from fedcc.models.backbone import load_strictly
from fedcc.models.factory import create_network
from fedcc.models.head import DetectionHead
from fedcc.models.weights import starting_weights
from fedcc.settings.job import JobSettings
from fedcc.settings.site import load_site_settings
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Trainer
from fedcc.training.loss import detection_loss
from fedcc.training.schedule import split_evenly

SAMPLE_SECONDS = 0.1


def create_plain_round(examples: Sequence[Example], settings: JobSettings, where: Hardware) -> Callable[[], object]:
    record = settings.record
    vit = timm.create_model(record.architecture, dynamic_img_size=True, dynamic_img_pad=True)
    load_strictly(vit, starting_weights(settings, None).tensors, settings.backbone)
    vit = get_peft_model(vit, LoraConfig(r=8, lora_alpha=16, target_modules=["qkv"])).to(where.device)
    paper = JobSettings(classes=settings.classes, head_width=256)
    head = DetectionHead(paper, vit.embed_dim, record.patch_px).to(where.device)
    optimiser = torch.optim.AdamW([one for one in (*vit.parameters(), *head.parameters()) if one.requires_grad], 1e-4)
    dataset = FrameDataset(examples, settings)
    plan = split_evenly([(index, index) for index in range(len(examples))], settings.micro_batch)

    def load_batch(draws: Sequence[Draw]) -> Batch:
        return collate([dataset[draw] for draw in draws])

    def train_round() -> None:
        with ThreadPoolExecutor(max(where.loader_workers, 1)) as pool:
            for loaded in pool.map(load_batch, plan, buffersize=16):
                batch = loaded.map_tensors(lambda tensor: tensor.to(where.device))
                frames = (batch.pixels.expand(-1, 3, -1, -1) / 255 - 0.45) / 0.225
                with where.autocast():
                    output = head(frames, *vit.forward_intermediates(frames, 1, norm=True, intermediates_only=True))
                loss = detection_loss(output, batch.boxes_xyxy_px / record.patch_px, batch.classes, floors=False)
                (loss.total / loss.quality.clamp(min=1)).backward()
                optimiser.step()
                optimiser.zero_grad()
        loss.total.item()

    return train_round


def create_fedcc_round(examples: Sequence[Example], settings: JobSettings, where: Hardware) -> Callable[[], object]:
    trainer = Trainer(create_network(settings, starting_weights(settings, None).tensors), settings, where)
    return lambda: trainer.train(examples, settings.rounds, [0])


def time_round(train_round: Callable[[], object], where: Hardware) -> tuple[float, list[int]]:
    """The second round's seconds, and samples of the GPU's utilisation in percent."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(train_round).result()
        started, future, samples = time.monotonic(), pool.submit(train_round), []
        while wait([future], SAMPLE_SECONDS).not_done:
            if where.device.type == "cuda":
                samples.append(torch.cuda.utilization(where.device))
        future.result()
        return time.monotonic() - started, samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("site", type=Path)
    parser.add_argument("--classes", nargs="+", default=["CC"])
    parser.add_argument("--frames", type=int, default=24)
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    print(hardware(), flush=True)
    site = load_site_settings(args.site)
    data, where = load_site_data(site, args.classes, ["train"]), Hardware.of(site)
    contenders = {
        "plain timm + peft": (create_plain_round, "fedcc_fedavg"),
        "fedcc_fedavg": (create_fedcc_round, "fedcc_fedavg"),
        "fedcc_lite": (create_fedcc_round, "fedcc_lite"),
    }
    rates = []
    for name, (create_round, job) in contenders.items():
        one_epoch = [f"classes={args.classes}", "local_epochs=1", "min_local_steps=1"]
        settings = read_job_settings(PROJECT / "jobs" / job, [*one_epoch, *args.set])
        examples = list(islice(cycle(examples_of(data, "train", settings)), args.frames))
        seconds, samples = time_round(create_round(examples, settings, where), where)
        rates.append(len(examples) / seconds)
        utilisation = f", GPU {fmean(samples):.0f}% busy" if samples else ""
        print(f"{name}: {rates[-1]:.2f} frames/s, {rates[-1] / rates[0]:.2f}x{utilisation}", flush=True)


if __name__ == "__main__":
    main()
