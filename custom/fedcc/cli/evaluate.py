"""`fedcc evaluate`."""

import json
import logging
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.errors import FedccError


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "evaluate",
        help="score a model on one site, and write a page of its best and worst detections",
        description="Score a model with patient-level bootstrap intervals. The site need not have trained it.",
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="a run's model.safetensors, or an exported .onnx")
    parser.add_argument(
        "site",
        type=Path,
        metavar="SITE",
        help="a site.yaml or its folder; for a classifier, also the DATA of `fedcc planes`",
    )
    parser.add_argument("--split", choices=("train", "val", "test"), default="test", help="default: test")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    page = parser.add_mutually_exclusive_group()
    page.add_argument("--out", type=Path, help="the page's .html file, or its folder (default: the current folder)")
    page.add_argument("--no-page", action="store_true", help="write no page")
    parser.add_argument("--patient-id", metavar="PATTERN", help="as `fedcc planes` was given it")
    parser.add_argument("--weights", type=Path, help="the backbone's file or folder, if it is not the model hub's")
    return parser


def run(args: Namespace) -> None:
    from fedcc.data.planes.site_planes import open_site
    from fedcc.inference.evaluate import evaluate_site
    from fedcc.report.gallery import gallery_page
    from fedcc.report.local_page import page_file, refuse_foreign_file, write_local_page
    from fedcc.report.tables import interval_table
    from fedcc.report.terminal import printable
    from fedcc.settings.site import site_name

    logging.getLogger("fedcc").handlers = [logging.StreamHandler(sys.stderr)]
    name = site_name(args.site)
    page = None if args.no_page else page_file(args.out, f"fedcc-evaluate-{name}-{args.split}.html")
    if page:
        refuse_foreign_file(page, "evaluate")
    evaluation = evaluate_site(args.model, args.site, open_site(args.site, args.patient_id, args.weights), args.split)
    figures = evaluation.figures()
    print(json.dumps(figures, indent=2) if args.json else printable(interval_table(name, figures)), flush=True)
    if page:
        try:
            write_local_page(
                page, "evaluate", gallery_page(name, figures, evaluation.outcomes, evaluation.data.overlay)
            )
        except OSError as error:
            raise FedccError(f"{page}: cannot be written: {error.strerror}; give another --out, or --no-page") from None
        shown = "most confident mistakes" if "confusion" in figures else "best, worst, missed and false detections"
        print(printable(f"The {shown} are in {page}"), file=sys.stderr)
