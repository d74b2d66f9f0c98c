"""`fedcc report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.errors import FedccError


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser("report", help="write a finished run's report.html again")
    parser.add_argument("folder", type=Path, metavar="RUN", help="a run folder")
    return parser


def run(args: Namespace) -> None:
    from fedcc.federation.run_folder import RunFolder

    folder = RunFolder(args.folder)
    if not folder.metrics_file.exists():
        raise FedccError(f"{folder.path} has no metrics.json; name a run folder")
    if not folder.is_finished() and "best_round" not in folder.read_metrics():
        raise FedccError(f"the run in {folder.path} has not finished; wait for it, or go on with --resume")
    print(f"Wrote {folder.write_report()}")
