"""`fedcc provision`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser("provision", help="make the kits of the server, sites and admins")
    default = Path("provisioning", "project.yml")
    parser.add_argument(
        "project", type=Path, nargs="?", default=default, metavar="PROJECT.yml", help=f"default: {default}"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="use the same one again, and earlier kits stay valid"
    )
    return parser


def run(args: Namespace) -> None:
    from fedcc.flare.deploy.provision import provision, read_project

    kits, warnings = provision(read_project(args.project), args.out, args.project)
    print("Kits:", *sorted(kits.iterdir()), sep="\n  ")
    print(f"Each holds a private key, and {kits.parent / 'state'} holds them all. Give each kit to its owner alone.")
    for warning in warnings:
        print(f"Warning: {warning}")
