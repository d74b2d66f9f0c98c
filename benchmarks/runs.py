"""Running a job from the command line while watching its clock. A run that is already in the folder is kept."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import BIN

from fedcc.atomic import write_atomically
from fedcc.federation.run_folder import RunFolder
from fedcc.flare.processes import kill_tree

POLL_SECONDS = 1
PROJECTION_SECONDS, PROJECTION_MARGIN = 180, 2


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    seconds: float
    validation_seconds: list[float]
    """For each round: from the command's start until `metrics.json` showed its validation."""

    @property
    def metrics(self) -> dict[str, Any]:
        return self.folder.read_metrics()

    def get_seconds_to(self, map50: float) -> float | None:
        pairs = zip(self.validation_seconds, _read_validations(self.folder), strict=True)
        return next((seconds for seconds, scores in pairs if scores["map50"] >= map50), None)


def _read_validations(folder: RunFolder) -> list[dict[str, Any]]:
    return [one["val"]["pooled"] for one in folder.read_metrics().get("rounds", []) if one["val"]]


def _start_command(arguments: Sequence[str], out: Path) -> subprocess.Popen[bytes]:
    with out.with_suffix(".log").open("w") as log:
        return subprocess.Popen([BIN / "fedcc", *arguments, "--out", out], stdout=log)


def run_job(arguments: Sequence[str], out: Path) -> Run:
    """`arguments` are those of `fedcc`, without `--out`. An interrupted run resumes, and its times add up."""
    folder, clock = RunFolder(out), out.with_suffix(".json")
    seconds, validation_seconds = json.loads(clock.read_text()) if clock.exists() else (0, [])
    if "test" not in folder.read_metrics():
        print(f"Running {out.name}; its progress is in {out.with_suffix('.log')}", file=sys.stderr)
        started = time.monotonic() - seconds
        with _start_command([*arguments, "--resume"] if out.exists() else arguments, out) as process:
            while process.returncode is None:
                time.sleep(POLL_SECONDS)
                process.poll()
                seconds = time.monotonic() - started
                validation_seconds += [seconds] * (len(_read_validations(folder)) - len(validation_seconds))
                write_atomically(clock, json.dumps([seconds, validation_seconds]).encode())
        if process.returncode:
            sys.exit(f"{out.name} failed; run this command again to resume it, or delete {out} and {clock}")
    return Run(folder, seconds, validation_seconds)


def race_paper(out: Path, options: Sequence[str], target_map50: float, limit_seconds: float) -> str:
    """Run `fedcc_paper` until it reaches the target or the limit.

    It has no model before its first round ends, so it also stops once a site's own pace puts that far past the limit.
    """
    folder, verdict, started = RunFolder(out), out.with_suffix(".txt"), time.monotonic()
    if verdict.exists():
        return verdict.read_text()
    with _start_command(["simulate", "fedcc_paper", *options], out) as process:
        while not verdict.exists():
            time.sleep(POLL_SECONDS)
            seconds = time.monotonic() - started
            lines = re.findall(r"training, (\d+/\d+) frames, (\d+):(\d+):\d+ left", out.with_suffix(".log").read_text())
            left = 60 * (60 * int(lines[-1][1]) + int(lines[-1][2])) if lines else 0
            if any(scores["map50"] >= target_map50 for scores in _read_validations(folder)):
                verdict.write_text(f"{seconds:.0f} s")
            elif seconds > limit_seconds:
                verdict.write_text(f"not reached in {seconds:.0f} s")
            elif (
                seconds > PROJECTION_SECONDS
                and left > PROJECTION_MARGIN * limit_seconds
                and not folder.checkpoint_file(1).exists()
            ):
                verdict.write_text(
                    f"stopped after {seconds:.0f} s, at frame {lines[-1][0]} of a site's round 1; {left} s to go"
                )
            elif process.poll() is not None:
                sys.exit(f"fedcc_paper ended after {seconds:.0f} s without reaching the target")
        kill_tree(process.pid)
    return verdict.read_text()
