"""`fedcc check`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedcc.errors import FedccError

if TYPE_CHECKING:
    from fedcc.data.survey import Survey
    from fedcc.settings.site import Rectangle


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "check",
        help="check a site's data, and write a page of sample frames",
        description="Count a site's frames and list every problem. Exit code 0 means that the site can train.",
    )
    parser.add_argument("site", type=Path, metavar="SITE", help="a site.yaml, or its folder")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON, with every problem")
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="also check that the site has a job's classes")
    parser.add_argument("--planes", action="store_true", help="check its frames sorted by plane, and not its boxes")
    page = parser.add_mutually_exclusive_group()
    page.add_argument("--out", type=Path, help="the page's .html file, or its folder (default: the current folder)")
    page.add_argument("--no-page", action="store_true", help="write no page")
    return parser


def run(args: Namespace) -> int:
    from fedcc.data.overlay import propose_overlay
    from fedcc.report.check_page import overlay_yaml
    from fedcc.report.check_text import check_json, counts_text
    from fedcc.report.terminal import printable, problems_text

    if (status := _check_planes(args)) is not None:
        return status
    survey = _survey(args)
    proposed = propose_overlay(survey.frames, survey.settings.threads)
    page = _write_page(args, survey, proposed) if survey.frames and not args.no_page else None
    errors = len(survey.problems.errors)
    if args.json:
        print(json.dumps(check_json(survey, proposed, page), indent=2))
        return 1 if errors else 0
    warnings = len(survey.problems) - errors
    verdict = "cannot train" if errors else "can train"
    parts = [
        counts_text(survey) if survey.export.entries else "",
        f"Proposed for site.yaml, to hide burned-in text:\n{overlay_yaml(proposed)}" if proposed else "",
        problems_text(survey.problems),
        printable(f"Look at the boxes and masks in {page}") if page else "",
        f"The site {verdict}: {errors:,} error{'s' * (errors != 1)}, {warnings:,} warning{'s' * (warnings != 1)}.",
    ]
    print("\n\n".join(filter(None, parts)))
    return 1 if errors else 0


def _check_planes(args: Namespace) -> int | None:
    """The exit code, or None if the site's boxes are to be checked."""
    from fedcc.data.planes.summary import only_planes, summarise_planes
    from fedcc.data.problems import Problems
    from fedcc.report.terminal import printable, problems_text
    from fedcc.settings.site import load_site_settings

    try:
        site = load_site_settings(args.site, need_overlay=False)
    except FedccError:
        return None
    if not (args.planes or only_planes(site)):
        return None
    summary = summarise_planes(site, args.classes, problems := Problems())
    if args.json:
        print(json.dumps({**summary, "boxes": {}, "problems": [asdict(one) for one in problems]}, indent=2))
    else:
        counts = (
            f"{split}: {', '.join(f'{count:,} {name}' for name, count in sorted(one.items()))}"
            for split, one in summary["splits"].items()
        )
        verdict = f"The site {'cannot' if problems.errors else 'can'} train a classifier of planes."
        print(printable("\n".join(filter(None, [*counts, problems_text(problems), verdict]))))
    return 1 if problems.errors else 0


def _survey(args: Namespace) -> Survey:
    """A `site.yaml` that cannot be read is a problem like any other, so that `--json` always prints JSON."""
    from fedcc.data.check import check_class_patients, check_site, missing_classes
    from fedcc.data.labels.export import Export, clean_name
    from fedcc.data.problems import Problems
    from fedcc.data.survey import Survey
    from fedcc.settings.site import SiteSettings, load_site_settings

    try:
        settings = load_site_settings(args.site, need_overlay=False)
    except FedccError as error:
        survey = Survey(SiteSettings(data=args.site, overlay=()), Export("unknown", args.site, []), Problems())
        for line in str(error).splitlines():
            survey.problems.error("settings", "", line)
        return survey
    survey = check_site(settings)
    classes = args.classes and [*map(clean_name, args.classes)]
    if classes and survey.frames and (reason := missing_classes(survey, classes)):
        survey.problems.error("classes", "", reason)
    elif not survey.problems.errors:
        check_class_patients(survey, classes)
    return survey


def _write_page(args: Namespace, survey: Survey, proposed: Sequence[Rectangle]) -> Path | None:
    from fedcc.report.check_page import write_check_page
    from fedcc.report.local_page import page_file
    from fedcc.settings.site import site_name

    name = site_name(args.site)
    page = page_file(args.out, f"fedcc-check-{name}.html")
    try:
        write_check_page(page, name, survey, proposed)
    except OSError as error:
        message = f"{page}: the page cannot be written: {error.strerror}; give `--out` a folder that you can write to"
        if args.out:
            raise FedccError(message) from None
        print(f"fedcc: {message}", file=sys.stderr)
        return None
    return page
