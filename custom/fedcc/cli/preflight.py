"""`fedcc preflight`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.errors import FedccError
from fedcc.shipped import find_job


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "preflight", help="at a site: check its software, data, weights, a training step and the server"
    )
    parser.add_argument(
        "kit", type=Path, nargs="?", default=Path(), metavar="KIT", help="a site's kit or site.yaml (default: here)"
    )
    job = "the job to train one step of (default: fedcc_fedavg, on the site's own classes)"
    parser.add_argument("--job", type=find_job, metavar="JOB", help=job)
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of that job, in YAML"
    )
    return parser


def run(args: Namespace) -> None:
    from fedcc.flare.deploy.preflight import preflight
    from fedcc.report.terminal import printable

    failed = []
    for subject, ok, text in preflight(args.kit, args.job, args.set):
        lines = f"\n{'':20}".join(map(printable, text.splitlines()))
        print(f"{'ok' if ok else 'FAILED':8}{subject:12}{lines}", flush=True)
        if not ok:
            failed.append(subject)
    if failed:
        raise FedccError(f"the site is not ready; see {', '.join(failed)} above")
