"""`fedcc split`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "split",
        help="split a site's patients into train, val and test",
        description="Write split.json beside site.yaml. No file moves. Run it again when new patients arrive: "
        "the old ones stay in their splits.",
    )
    parser.add_argument("site", type=Path, metavar="SITE", help="a site.yaml, or its folder")
    parser.add_argument("--seed", type=int, help="default: as last time, or 0")
    parser.add_argument("--val", type=float, metavar="SHARE", help="default: as last time, or 0.15")
    parser.add_argument("--test", type=float, metavar="SHARE", help="default: as last time, or 0.15")
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="the classes to balance (default: any box)")
    parser.add_argument("--ignore-export", action="store_true", help="do not keep the export's own split")
    return parser


def run(args: Namespace) -> None:
    from fedcc.data.split import SplitRequest, split_site
    from fedcc.report.check_text import counts_text
    from fedcc.report.terminal import printable, problems_text
    from fedcc.settings.site import default_split_file, load_site_settings

    settings = load_site_settings(args.site, need_overlay=False)
    file = settings.split_file or default_split_file(args.site)
    result = split_site(settings, file, SplitRequest(args.seed, args.val, args.test, args.classes, args.ignore_export))
    summary = f"{file}: {result.dealt:,} patients were given a split, and {result.kept:,} kept theirs."
    if not result.dealt:
        summary += "\nTo start afresh, delete that file and add --ignore-export."
    parts = [counts_text(result.survey), problems_text(result.survey.problems), printable(summary)]
    print("\n\n".join(filter(None, parts)))
