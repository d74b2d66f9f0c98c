"""What the benchmarks share: the hardware line, and timing a command as a user would run it."""

import os
import re
import subprocess
import sys
import time
import timeit
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

PROJECT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
SAMPLE_SECONDS = 0.02


def hardware() -> str:
    import torch

    from fedcc.training.hardware import Hardware

    name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    chosen = Hardware.choose()
    device = torch.cuda.get_device_name() if chosen.device.type == "cuda" else "no GPU"
    machine = f"{os.cpu_count()} cores of {''.join(name[:1])}, {psutil.virtual_memory().total / 1e9:.0f} GB"
    matrix = torch.rand(1024, 1024)
    gflops = 2 * 1024**3 / median(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=20)) / 1e9
    speed = f"{gflops:.0f} float32 GFLOPS on {torch.get_num_threads()} threads"
    return f"{machine}, {speed}, {device}, {chosen.precision}, torch {torch.__version__}"


class Timing(NamedTuple):
    seconds: float
    peak_mb: float


def timed(*command: object) -> Timing:
    """Memory is sampled: the kernel's own peak for a child starts from its parent's size."""
    started, peak = time.monotonic(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(SAMPLE_SECONDS)
            peak = max(peak, process.memory_info().rss)
    if process.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Timing(time.monotonic() - started, peak / 1e6)
