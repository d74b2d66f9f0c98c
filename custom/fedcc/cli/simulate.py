"""`fedcc simulate`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from fedcc.cli.run_options import add_run_options, open_run, sites_folder


def add_parser(commands: Any) -> ArgumentParser:
    parser = commands.add_parser("simulate", help="run a job across sites on this machine, in FLARE's simulator")
    return add_run_options(parser, sites=True, resume=True)


def run(args: Namespace) -> None:
    from fedcc.federation.job_folder import find_sites
    from fedcc.flare.simulator import simulate

    sites = sites_folder(args)
    settings, folder = open_run(args, "federated", find_sites(sites))
    simulate(args.job, settings, sites, folder)
