"""The runs behind a study's cells. Each is an ordinary run folder, made by an ordinary command."""

import hashlib
import json
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fedcc.federation.run_folder import ID_FILE, RunFolder
from fedcc.settings.job import FAULT_SETTINGS
from fedcc.settings.site import site_file
from fedcc.study.grid import Cell, Study


@dataclass(frozen=True)
class Run:
    cell: Cell
    seed: int
    sites: Mapping[str, Path]
    folder: RunFolder

    @property
    def name(self) -> str:
        return f"{self.cell.name}{f' at {min(self.sites)}' if self.cell.training == 'alone' else ''}, seed {self.seed}"

    def execute(self, job: Path, sites_folder: Path) -> str | None:
        """Start it or resume it, in a process of its own. Returns why it failed, if it did."""
        federated = self.cell.federated
        command = [sys.executable, "-m", "fedcc", "simulate" if federated else "train", str(job)]
        command += [f"--sites={sites_folder}", f"--out={self.folder.path}"]
        # A low score is a study's result: failing such a run would leave only the better seeds in its cell's mean.
        min_score = self.cell.settings.min_validation_score or 0
        values = {**self.cell.overrides, "seed": self.seed, "min_validation_score": min_score}
        command += [f"--set={key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
        command += [] if federated else [f"--only={site}" for site in self.sites]
        command += ["--resume"] * (self.folder.path / ID_FILE).exists()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as process:
            try:
                _, said = process.communicate()
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise
        if self.folder.is_finished():
            return None
        last_words = said.strip().rpartition("fedcc: ")[2][-500:]
        return self.folder.read_metrics().get("failure") or last_words or f"ended with code {process.returncode}"


def plan_runs(study: Study, sites: Mapping[str, Path], out: Path) -> list[Run]:
    """Seed by seed, so that a study that is cut short has whole tables.

    A folder's name has a hash of the settings and the sites' files, so an edit to either runs the cell anew, and
    studies with one `out` share the cells that they have in common.
    """
    runs = []
    for seed in study.seeds:
        for cell in study.cells:
            for group in [{name: path} for name, path in sites.items()] if cell.training == "alone" else [sites]:
                settings = cell.settings.model_dump_json(exclude_defaults=True, exclude=set(FAULT_SETTINGS))
                site_files = [(name, site_file(path).read_bytes()) for name, path in group.items()]
                digest = hashlib.sha256(repr((settings, site_files)).encode()).hexdigest()[:8]
                words = [cell.training, *group] if cell.training == "alone" else [cell.training]
                name = "-".join([*words, cell.settings.backbone, cell.settings.adaptation, f"seed{seed}", digest])
                runs.append(Run(cell, seed, group, RunFolder(out.resolve() / "runs" / re.sub(r"[^\w-]", "_", name))))
    return runs
