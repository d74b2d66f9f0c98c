"""`fedcc init`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.shipped import FILE_PATTERNS, copy_shipped_files


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "init",
        help="write the shipped jobs, provisioning templates, phantom sites and studies, for editing",
        description="A file that exists is never overwritten.",
    )
    parser.add_argument("directory", type=Path, nargs="?", default=Path(), metavar="DIR", help="default: here")
    return parser


def run(args: Namespace) -> None:
    written, existing = copy_shipped_files(args.directory)
    print(f"Wrote {len(written)} files to {args.directory.resolve()}, in {', '.join(FILE_PATTERNS)}.")
    if existing:
        print(f"Left {len(existing)} existing files unchanged.")
    print("Next, in that directory: `fedcc simulate jobs/fedcc_fedavg`, or `fedcc provision --out kits`.")
