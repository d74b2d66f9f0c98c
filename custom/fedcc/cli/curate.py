"""`fedcc curate`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from fedcc.errors import FedccError

CORPUS_FORMAT = 1
COLUMNS = ("source", "original", "frame", "verdict", "file")


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "curate",
        help="build an unlabelled corpus for pretraining",
        description="Copy the useful frames: no masks, dark frames, duplicates or test patients.",
    )
    parser.add_argument("sources", type=Path, nargs="+", metavar="SOURCE", help="an unpacked download, or any folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    held = "a site, or FETAL_PLANES_DB, whose test patients must stay out; those within a source always do"
    parser.add_argument("--hold-out", type=Path, action="append", default=[], metavar="SITE", help=held)
    parser.add_argument("--min-mean", type=float, default=20, metavar="GREY", help="darker frames go (default: 20)")
    parser.add_argument("--size", type=int, default=512, metavar="PX", help="the longest side kept (default: 512)")
    return parser


def run(args: Namespace) -> None:
    from fedcc.data.corpus.curate import VERDICTS, Curator, find_sources
    from fedcc.data.corpus.hold_out import HoldOut
    from fedcc.data.frame_writer import OWNER_ONLY_DIRECTORY, OWNER_ONLY_FILE
    from fedcc.data.problems import Problems
    from fedcc.report.csv_file import open_csv
    from fedcc.report.tables import text_table
    from fedcc.report.terminal import printable, problems_text

    out, hold_out, problems = args.out, HoldOut(), Problems()
    if args.size < 32 or not 0 <= args.min_mean < 255:
        raise FedccError("give a --size of 32 or more, and a --min-mean from 0 to 255")
    if out.exists() and any(out.iterdir()):
        raise FedccError(f"{out} is not empty; choose another --out")
    if inside := [source for source in args.sources if out.resolve().is_relative_to(source.resolve())]:
        raise FedccError(f"--out lies within the source {inside[0]}; choose a folder outside it")
    for place in args.hold_out:
        hold_out.add(place)
    files = find_sources(args.sources, hold_out, problems)
    for directory in (out, out / "frames"):
        directory.mkdir(OWNER_ONLY_DIRECTORY, parents=True, exist_ok=True)
    (out / "manifest.csv").touch(OWNER_ONLY_FILE)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with open_csv(out / "manifest.csv", COLUMNS) as manifest:
        for file, judged in Curator(hold_out, args.size, args.min_mean).curate(files):
            counts[file.source][judged.verdict] += 1
            name = f"frames/{file.source}/{counts[file.source]['kept']:07}.jpg" if judged.jpeg else ""
            if name:
                (out / name).parent.mkdir(OWNER_ONLY_DIRECTORY, exist_ok=True)
                (out / name).touch(OWNER_ONLY_FILE)
                (out / name).write_bytes(judged.jpeg)
            if judged.reason:
                problems.warn("unreadable", file.path, judged.reason)
            manifest.write([[file.source, file.path, judged.frame, judged.verdict, name]])
    total = sum(counts.values(), Counter[str]())
    sources = {source: {verdict: one[verdict] for verdict in VERDICTS} for source, one in counts.items()}
    summary = {"format": CORPUS_FORMAT, "size": args.size, "min_mean": args.min_mean, "frames": total["kept"]}
    (out / "corpus.json").touch(OWNER_ONLY_FILE)
    (out / "corpus.json").write_text(json.dumps({**summary, "sources": sources}, indent=1))
    rows = [[name, *(f"{one[verdict]:,}" for verdict in VERDICTS)] for name, one in [*counts.items(), ("all", total)]]
    print(printable(f"{text_table([['', *VERDICTS], *rows])}\n{out / 'manifest.csv'} has each frame's verdict."))
    if problems:
        print(problems_text(problems), file=sys.stderr)
    if problems.errors:
        raise FedccError("some folders could not be read, so the corpus lacks their frames; cure that, and start again")
    if not total["kept"]:
        raise FedccError("no frame was kept. FETAL_PLANES_DB's frames need its table, and dark ones a lower --min-mean")
