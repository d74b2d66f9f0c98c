"""`fedcc poc`."""

import signal
from argparse import ArgumentParser, Namespace
from typing import Any

from fedcc.cli.run_options import add_run_options, open_run, sites_folder


def add_parser(commands: Any) -> ArgumentParser:
    parser = commands.add_parser("poc", help="run a job on a real federation that is started on this machine")
    return add_run_options(parser, sites=True, resume=True)


def run(args: Namespace) -> None:
    from fedcc.federation.job_folder import find_sites
    from fedcc.flare.deploy.poc import run_poc

    sites = sites_folder(args)
    settings, folder = open_run(args, "federated", find_sites(sites))
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, signal.default_int_handler)
    run_poc(args.job, settings, sites, folder)
