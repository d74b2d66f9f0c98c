"""A study file, and the cells of its grid."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator

from fedcc.errors import FedccError
from fedcc.federation.job_folder import read_server_app_settings
from fedcc.settings.base import Settings
from fedcc.settings.job import JobSettings
from fedcc.settings.yaml_file import read_yaml

Training = Literal["fedavg", "fedprox", "centralised", "alone"]
FEDPROX_MU = 0.01
MAX_RUNS = 2_000
_PLAIN = ("training", "backbone", "adaptation", "protocol")
"""The axes whose values need no explaining."""


class StudyFile(Settings):
    format: Literal[1] = 1
    title: str = "FedCC study"
    job: Path
    """Relative to the study file."""
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field(default=(0,), min_length=1)
    set: dict[str, Any] = Field(default_factory=dict)
    grid: tuple[dict[str, Any], ...] = Field(min_length=1)
    """Each block gives a cell for every combination of its keys' values. Its own `set` is no axis."""

    @field_validator("seeds", "grid", mode="before")
    @classmethod
    def _one_value(cls, value: Any) -> Any:
        return (value,) if isinstance(value, int | dict) else value


@dataclass(frozen=True)
class Cell:
    labels: Mapping[str, str]
    """Its value on each axis of the study."""
    training: Training
    overrides: Mapping[str, Any]
    settings: JobSettings

    @property
    def federated(self) -> bool:
        return self.training in ("fedavg", "fedprox")

    @property
    def name(self) -> str:
        return " · ".join(value if axis in _PLAIN else f"{axis} {value}" for axis, value in self.labels.items())


@dataclass(frozen=True)
class Study:
    title: str
    job: Path
    seeds: list[int]
    cells: list[Cell]


def _combinations(spec: StudyFile, file: Path) -> Iterator[dict[str, Any]]:
    blocks = [{key: value if isinstance(value, list) else [value] for key, value in one.items()} for one in spec.grid]
    if len(spec.seeds) * sum(prod(map(len, block.values())) for block in blocks) > MAX_RUNS:
        raise FedccError(f"{file}: more than {MAX_RUNS:,} runs; split the study")
    for block in blocks:
        if [type(one) for one in block.get("set", [{}])] != [dict]:
            raise FedccError(f"{file}: grid: write a block's `set` as `set: {{rounds: 10}}`")
        if empty := [key for key, values in block.items() if not values]:
            raise FedccError(f"{file}: grid: `{empty[0]}` has no value; give one, or remove it")
        yield from (dict(zip(block, values, strict=True)) for values in product(*block.values()))


def _shown(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def read_study(file: Path, overrides: Mapping[str, Any]) -> Study:
    """Every cell's settings are checked before anything runs. `overrides` win over the file's `set`."""
    spec = StudyFile.parse(read_yaml(file), file)
    folder = (file.parent / spec.job).resolve()
    job, combinations = read_server_app_settings(folder / "server"), list(_combinations(spec, file))
    axes = list(dict.fromkeys(key for one in combinations for key in one if key != "set")) or ["training"]
    if "seed" in (*axes, *spec.set, *overrides, *(key for one in combinations for key in one.get("set", ()))):
        raise FedccError(f"{file}: list the seeds under `seeds`, and do not set `seed`")
    if both := [key for key in overrides if key in axes]:
        raise FedccError(f"--set {both[0]}: that is an axis of the study; change it in {file}")
    cells: list[Cell] = []
    for combination in combinations:
        own = combination.pop("set", {})
        values = {**spec.set, **own, **overrides, **combination}
        training = values.pop("training", "fedavg")
        if training not in get_args(Training):
            raise FedccError(f"{file}: training: {training!r} is none of {', '.join(get_args(Training))}")
        mu = values.get("proximal_mu", job.proximal_mu or FEDPROX_MU)
        values["proximal_mu"] = mu if training == "fedprox" or "proximal_mu" in combination else 0
        settings = job.overridden(values, f"{file}, at {', '.join(map(_shown, combination.values()))}")
        if settings.task not in ("detection", "planes"):
            raise FedccError(f"{file}: job: a study needs a job that trains, such as jobs/fedcc_lite")
        labels = {axis: _shown(training if axis == "training" else getattr(settings, axis)) for axis in axes}
        if not any((one.training, one.settings) == (training, settings) for one in cells):
            cells.append(Cell(labels, training, values, settings))
    if len({(one.settings.task, one.settings.classes) for one in cells}) > 1:
        raise FedccError(f"{file}: the cells must share their `task` and `classes` to be compared; split the study")
    return Study(spec.title, folder, list(dict.fromkeys(spec.seeds)), cells)
