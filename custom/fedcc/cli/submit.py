"""`fedcc submit`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

from fedcc.cli.run_options import add_run_options, open_run
from fedcc.errors import FedccError


def add_parser(commands: Any) -> ArgumentParser:
    parser = commands.add_parser("submit", help="run a job on a provisioned federation, and download the run")
    parser.add_argument("--kit", type=Path, required=True, metavar="ADMIN_KIT", help="an admin's kit")
    parser.add_argument(
        "--retries", type=int, default=5, metavar="N", help="resubmissions after passing faults (default: 5)"
    )
    parser.add_argument(
        "--wait", type=float, default=10, metavar="MINUTES", help="for an absent site or server (default: 10)"
    )
    return add_run_options(parser, sites=False, resume=True)


def run(args: Namespace) -> None:
    from fedcc.flare.deploy.admin import Admin
    from fedcc.flare.deploy.kit import AdminKit
    from fedcc.flare.deploy.submission import Submission

    if args.retries < 0 or not args.wait > 0:
        raise FedccError("--retries must be 0 or more, and --wait more than 0")
    kit = AdminKit.read(args.kit)
    settings, folder = open_run(args, "federated", kit.sites)
    resume = f"--resume --out {folder.path}"
    try:
        with closing(Admin(kit, 60 * args.wait)) as admin:
            Submission(admin, args.job, settings, folder).complete(args.retries)
    except FedccError as error:
        raise FedccError(f"the run did not finish: {error}\nAfter curing that, go on with {resume}") from None
    except KeyboardInterrupt:
        print(f"A submitted job goes on. Follow it with {resume}, or stop it with `abort_job` in the admin console.")
        raise
