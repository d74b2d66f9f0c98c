"""The jobs, provisioning templates, phantom sites and studies that come with FedCC."""

import shutil
from pathlib import Path

FILE_PATTERNS = {"jobs": "**/[!.]*", "provisioning": "[!.]*", "site_configs": "*/site.yaml", "studies": "*.yaml"}
"""By directory. In a checkout, a site's directory may also hold its frames."""
_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
_WHEEL_DIRECTORY = _PACKAGE_DIRECTORY / "bundled"
SHIPPED_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else _PACKAGE_DIRECTORY.parent.parent
"""Holds those directories. In an editable install it is the checkout."""


def list_job_names() -> list[str]:
    return sorted(meta_file.parent.name for meta_file in SHIPPED_DIRECTORY.glob("jobs/*/meta.json"))


def find_job(argument: str) -> Path:
    """The job at that path. For a bare name: the job in `./jobs/`, or else the shipped one."""
    path = Path(argument)
    named = [Path("jobs", path), SHIPPED_DIRECTORY / "jobs" / path] if argument == path.name else []
    return next((job for job in (path, *named) if (job / "meta.json").is_file()), path)


def find_study(argument: str) -> Path:
    """The study file at that path. For a bare name: the study in `./studies/`, or else the shipped one."""
    path, relative_path = Path(argument), Path("studies", f"{argument}.yaml")
    named = [relative_path, SHIPPED_DIRECTORY / relative_path] if argument == path.name else []
    return next((study for study in (path, *named) if study.is_file()), path)


def copy_shipped_files(output_directory: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files that were written, and those that exist already and were left unchanged."""
    written: list[Path] = []
    existing: list[Path] = []
    for name, pattern in FILE_PATTERNS.items():
        for source in sorted(path for path in (SHIPPED_DIRECTORY / name).glob(pattern) if path.is_file()):
            destination = output_directory / source.relative_to(SHIPPED_DIRECTORY)
            if destination.exists(follow_symlinks=False):
                existing.append(destination)
                continue
            destination.parent.mkdir(parents=True, exist_ok=True)
            destination.touch(0o777 if source.suffix == ".sh" else 0o666, exist_ok=False)
            shutil.copyfile(source, destination)
            written.append(destination)
    return written, existing
