"""The `fedcc` command.

Each command is a module with `add_parser(commands)` and `run(args)`. It imports its work inside `run`, which keeps
`--help` quick.
"""

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence

from fedcc import __version__
from fedcc.errors import FedccError

COMMANDS: tuple[str, ...] = (
    "init",
    *("check", "split", "cut", "confirm"),
    *("simulate", "train", "poc", "provision", "preflight", "submit"),
    *("convert", "study", "curate", "pretrain", "planes"),
    *("predict", "evaluate", "export", "report"),
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="fedcc", description="Federated corpus callosum detection.")
    parser.add_argument("--version", action="version", version=f"fedcc {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"fedcc.cli.{name}")
        module.add_parser(commands).set_defaults(run=module.run)
    args = parser.parse_args(argv)
    log = logging.getLogger("fedcc")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stdout)], False
    log.setLevel(logging.INFO)
    try:
        return args.run(args) or 0
    except (FedccError, OSError) as error:
        print(f"fedcc: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fedcc: interrupted", file=sys.stderr)
        return 130
