"""The arguments that all commands that run a job share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from fedcc.errors import FedccError
from fedcc.shipped import find_job

if TYPE_CHECKING:
    from fedcc.federation.run_folder import Mode, RunFolder
    from fedcc.settings.job import JobSettings


def add_run_options(parser: ArgumentParser, *, sites: bool, resume: bool) -> ArgumentParser:
    parser.add_argument("job", type=find_job, metavar="JOB", help="a job directory, or a name such as fedcc_fedavg")
    if sites:
        parser.add_argument("--sites", type=Path, metavar="DIR", help="a folder for each site (default: site_configs)")
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run folder (default: runs/JOB-TIME)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a job setting, in YAML")
    parser.add_argument("--model", type=Path, metavar="MODEL", help="the model that jobs/fedcc_evaluate scores")
    if resume:
        parser.add_argument("--resume", action="store_true", help="go on with the run in --out, or the latest one")
    parser.set_defaults(resume=False)
    return parser


def sites_folder(args: Namespace) -> Path:
    from fedcc.federation.job_folder import default_sites, find_sites, read_server_app_settings

    read_server_app_settings(args.job / "server")  # a misspelt job has no sites beside it
    folder: Path = args.sites or default_sites(args.job, Path.cwd())
    find_sites(folder)
    return folder


def _find_model_to_score(args: Namespace, settings: JobSettings) -> Path | None:
    from fedcc.federation.job_folder import MODEL_FILE
    from fedcc.models.model_file import read_model

    if settings.task != "evaluation" or args.resume:
        if args.model:
            raise FedccError("--model is for a new run of an evaluation job, such as jobs/fedcc_evaluate; leave it out")
        return None
    file: Path = args.model or args.job / "server" / MODEL_FILE
    if not args.model and not file.exists():
        raise FedccError("this job scores a trained model; name it with --model RUN/model.safetensors")
    read_model(file).card.finished_threshold()
    return file


def open_run(args: Namespace, mode: Mode, sites: Collection[str]) -> tuple[JobSettings, RunFolder]:
    """The job's settings, and a new run folder or the one to resume."""
    from fedcc.atomic import write_atomically
    from fedcc.federation.history import refuse_changes
    from fedcc.federation.job_folder import read_job_settings
    from fedcc.federation.run_folder import RunFolder
    from fedcc.settings.job import JobSettings

    settings, name = read_job_settings(args.job, args.set), args.job.resolve().name
    model_file = _find_model_to_score(args, settings)
    run = (RunFolder.reopen if args.resume else RunFolder.create)(name, Path.cwd(), args.out)
    if model_file:
        write_atomically(run.model_file, model_file.read_bytes())
        write_atomically(run.model_name_file, str(model_file).encode(errors="replace"))
    metrics = run.read_metrics()
    if metrics.get("rounds"):
        refuse_changes(JobSettings.parse(metrics["settings"], run.metrics_file), settings.for_data(metrics["phantom"]))
    elif run.is_finished():
        task, classes = (
            ("statistics", metrics["classes"]) if "statistics" in metrics else ("evaluation", settings.classes)
        )
        if (task, tuple(classes)) != (settings.task, settings.classes):
            raise FedccError(f"cannot resume: {run.path} holds the {task} of another job; start a new run")
    run.refuse_other_federation(mode, sites)
    print(f"Run folder: {run.path}", flush=True)
    return settings, run
