"""`fedcc confirm`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.errors import ErrorKind, FedccError


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "confirm",
        help="record that a person checked a site's unchanged model-labelled drafts",
        description="State that a person looked at these drafts and found them right. This writes confirmed.json "
        "beside site.yaml, and changes no frame or label.",
    )
    parser.add_argument("site", type=Path, metavar="SITE", help="a site.yaml, or its directory")
    parser.add_argument("frames", type=Path, nargs="*", metavar="FRAME", help="frames or directories (default: all)")
    return parser


def run(args: Namespace) -> None:
    from fedcc.data.draft_review import read_confirmations, write_confirmations
    from fedcc.data.problems import Problems, abridge
    from fedcc.data.survey import survey_site
    from fedcc.report.terminal import printable
    from fedcc.settings.site import get_default_confirmed_file, load_site_settings

    settings = load_site_settings(args.site, need_overlay=False)
    file, survey = settings.confirmed_file or get_default_confirmed_file(args.site), survey_site(settings)
    problems = Problems() if survey.frames else survey.problems
    confirmed = read_confirmations(file, problems) if file.exists() else set()
    if problems.errors:
        lines = ["correct these before confirming:", *map(str, abridge(problems.errors))]
        raise FedccError(printable("\n".join(lines)), ErrorKind.DATA)
    draft_ids = {Path(frame.path).resolve(): frame.draft_id for frame in survey.frames}
    selected = set() if args.frames else set(draft_ids)
    for argument in args.frames:
        resolved = argument.resolve()
        paths = [path for path in draft_ids if path.is_relative_to(resolved)] if resolved.is_dir() else [resolved]
        if not paths or paths[0] not in draft_ids:
            raise FedccError(
                f"{argument}: is no frame of this site, and holds none; give a frame's path", ErrorKind.DATA
            )
        selected.update(paths)
    pending = {path: draft_id for path, draft_id in draft_ids.items() if draft_id and draft_id not in confirmed}
    if new_ids := [draft_id for path, draft_id in pending.items() if path in selected]:
        write_confirmations(file, confirmed.union(new_ids))
    print(printable(f"{file}: {len(new_ids):,} drafts were confirmed, and {len(pending) - len(new_ids):,} are left."))
