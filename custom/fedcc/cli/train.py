"""`fedcc train`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from fedcc.cli.run_options import add_run_options, open_run, sites_folder
from fedcc.errors import FedccError


def add_parser(commands: Any) -> ArgumentParser:
    parser = commands.add_parser("train", help="run a job without FLARE, on the sites' pooled frames or on one site")
    parser.add_argument("--only", action="append", metavar="NAME", help="use this site, not all; may be repeated")
    return add_run_options(parser, sites=True, resume=True)


def run(args: Namespace) -> None:
    from fedcc.federation.job_folder import find_sites

    sites = find_sites(sites_folder(args))
    if unknown := set(args.only or ()) - sites.keys():
        raise FedccError(f"--only {min(unknown)}: no such site; choose from {', '.join(sites)}")
    settings, folder = open_run(args, "pooled", args.only or sites)

    from fedcc.federation.pooled import train_pooled
    from fedcc.settings.site import load_site_settings

    train_pooled(
        settings,
        {name: load_site_settings(path) for name, path in sites.items() if name in (args.only or sites)},
        folder,
    )
