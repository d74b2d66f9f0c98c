"""`fedcc pretrain`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.errors import FedccError


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "pretrain",
        help="train a DINO backbone further on unlabelled fetal ultrasound",
        description="The same command resumes a killed run. For several GPUs: torchrun ... -m fedcc pretrain ...",
    )
    parser.add_argument("corpus", type=Path, metavar="CORPUS", help="what `fedcc curate` wrote, or a folder of frames")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--recipe", choices=("full", "small"), help="default: full with a GPU, and small without")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="see docs/pretraining.md")
    parser.add_argument("--weights", type=Path, help="the starting weights' file or folder (default: the model hub's)")
    parser.add_argument("--save-every", type=float, default=120, metavar="SECONDS", help="default: 120")
    return parser


def run(args: Namespace) -> None:
    from fedcc.data.corpus.frames import corpus_frames
    from fedcc.federation.job_folder import parse_assignments
    from fedcc.pretrain.run import CHECKPOINT, pretrain
    from fedcc.pretrain.team import join_team
    from fedcc.report.terminal import printable
    from fedcc.settings.pretrain import SMALL, PretrainSettings

    out, log = args.out, logging.getLogger("fedcc")
    if any(out.glob("[!.]*")) and not (out / CHECKPOINT).exists():
        raise FedccError(f"{out} is not empty, and holds no pretraining to resume; choose another --out")
    with join_team() as team:
        log.setLevel(logging.ERROR if team.rank else logging.INFO)
        recipe = args.recipe or ("full" if team.hardware.device.type == "cuda" else "small")
        settings = PretrainSettings.parse((SMALL if recipe == "small" else {}) | parse_assignments(args.set), "--set")
        log.info("The %s recipe, on %s, with `adaptation: %s`", recipe, team.hardware.device, settings.adaptation)
        file = pretrain(corpus_frames(args.corpus), settings, args.weights, out, team, args.save_every)
    usage = f"`fedcc planes DATA --weights {file}`; or name {out} as `backbone_weights` in site.yaml"
    log.info("%s", printable(f"Wrote {file}\nUse it with {usage}, and `--set backbone={settings.result}`"))
