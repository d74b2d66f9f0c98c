"""The coordinator's run folder: checkpoints, the chosen model and `metrics.json`. Nothing in it belongs to a site."""

import glob
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from fedcc.atomic import write_atomically
from fedcc.errors import FedccError
from fedcc.settings.base import Settings

RUN_FORMAT = 1
ID_FILE = "run_id"

Mode = Literal["federated", "pooled"]
"""Whether each site trained on its own frames, or one process trained on the frames of all."""


class Status(Settings):
    """The head of `metrics.json`."""

    format: int = RUN_FORMAT
    status: Literal["running", "finished", "failed"]
    failure: str | None = None
    transient: bool = False
    """The failure may pass by itself, as when a site is away."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, job: str, started_in: Path, out: Path | None = None) -> RunFolder:
        """A new folder: `out`, or `runs/<job>-<time>`. An earlier run is never overwritten."""
        if out is not None:
            if out.exists() and any(out.iterdir()):
                raise FedccError(f"{out} is not empty; choose another --out, or continue its run with --resume")
            out.mkdir(parents=True, exist_ok=True)
            return cls(out.resolve())
        name = f"{job}-{datetime.now():%Y%m%d-%H%M%S}"
        for attempt in count(1):
            path = started_in / "runs" / (name if attempt == 1 else f"{name}-{attempt}")
            try:
                path.mkdir(parents=True)
                break
            except FileExistsError:
                continue
        return cls(path.resolve())

    @classmethod
    def reopen(cls, job: str, started_in: Path, out: Path | None) -> RunFolder:
        """The run to resume: `out`, or this job's latest under `runs/`."""
        folders = [out] if out else sorted((started_in / "runs").glob(f"{glob.escape(job)}-[0-9]*"))
        folders = [folder for folder in folders if (folder / ID_FILE).exists()]
        if not folders:
            raise FedccError(f"no run to resume in {out or started_in / 'runs'}; name its folder with --out")
        return cls(folders[-1].resolve())

    def identity(self) -> str:
        """The name under which the server and the sites know this run, in every attempt at it."""
        file = self.path / ID_FILE
        if not file.exists():
            self.adopt(f"{datetime.now():%Y%m%d-%H%M%S}-{uuid4().hex[:8]}")
        return file.read_text()

    def adopt(self, run_id: str) -> None:
        write_atomically(self.path / ID_FILE, run_id.encode())

    @property
    def sites_path(self) -> Path:
        """Where sites that run on the coordinator's machine keep their own records: beside the run, not in it."""
        return self.path.with_name(f"{self.path.name}.sites")

    @property
    def model_file(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def model_name_file(self) -> Path:
        """In an evaluation run: the name under which the model was given."""
        return self.path / "model_name"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.json"

    def checkpoint_file(self, round_: int) -> Path:
        return self.path / "checkpoints" / f"round_{round_:04}.safetensors"

    def checkpoint_files(self) -> Iterator[Path]:
        """From round 1, up to the first that is missing."""
        for round_ in count(1):
            if not (file := self.checkpoint_file(round_)).exists():
                return
            yield file

    def read_metrics(self) -> dict[str, Any]:
        if not self.metrics_file.exists():
            return {}
        try:
            metrics: dict[str, Any] = json.loads(self.metrics_file.read_bytes())
            newer = metrics["format"] > RUN_FORMAT
        except ValueError, KeyError, TypeError:
            raise FedccError(
                f"{self.metrics_file}: damaged, or not of a FedCC run; copy the run folder again"
            ) from None
        if newer:
            raise FedccError(f"{self.path}: run format {metrics['format']} needs a newer FedCC; upgrade it")
        return metrics

    def read_status(self) -> Status | None:
        metrics = self.read_metrics()
        return Status(**{name: metrics[name] for name in Status.model_fields}) if metrics else None

    def is_finished(self) -> bool:
        return self.read_metrics().get("status") == "finished"

    def refuse_other_federation(self, mode: Mode, sites: Collection[str]) -> None:
        """A run's results must all come from one mode and one set of sites."""
        metrics = self.read_metrics()
        rounds = metrics.get("rounds", [])
        if not rounds and not self.is_finished():
            return
        # Releases before 0.4 stored neither `mode` nor `members`.
        modes = {"federated" if one["bytes_up"] else "pooled" for one in rounds} or {metrics.get("mode", mode)}
        if modes != {mode}:
            commands = "`fedcc train`" if mode == "federated" else "`fedcc simulate`, `poc` or `submit`"
            raise FedccError(f"cannot resume: the run is not {mode}; go on with {commands}, or start a new run")
        members = set(metrics.get("members") or metrics.get("sites") or metrics.get("statistics", ()))
        if "members" not in metrics and metrics.get("settings", {}).get("quorum"):  # it lists only those that answered
            members |= set(sites)
        if members != set(sites):
            raise FedccError(f"cannot resume with other sites than {', '.join(sorted(members))}; start a new run")

    def write_report(self) -> Path:
        from fedcc.report.run_page import run_page  # only a finished run needs its libraries

        file = self.path / "report.html"
        write_atomically(file, run_page(self.read_metrics()).encode(errors="replace"))
        return file

    def write_metrics(self, status: Status, results: dict[str, Any]) -> None:
        write_atomically(self.metrics_file, json.dumps({**results, **status.model_dump()}, indent=1).encode())
