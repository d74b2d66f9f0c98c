"""`fedcc predict`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.errors import FedccError

MAX_TORCH_FRAMES = 200
"""Up to so many frames take less time in torch than a model's conversion does."""


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "predict",
        help="find the model's structures, or name the plane, in frames, clips and DICOM files",
        description="Write predictions.json, a CSV, annotated pictures or video, and a page with the best frames.",
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="a run's model.safetensors, or an exported .onnx")
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="frames, clips, DICOM files or folders")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    mask = parser.add_mutually_exclusive_group()
    mask.add_argument("--site", type=Path, help="the site.yaml, or its folder, whose overlay hides burned-in text")
    mask.add_argument("--no-mask", action="store_true", help="use the frames as they are")
    parser.add_argument(
        "--min-score",
        type=float,
        metavar="S",
        help="one threshold for all classes (default: each one's from validation)",
    )
    parser.add_argument("--labels", action="store_true", help="also write model-labelled YOLO drafts")
    parser.add_argument("--weights", type=Path, help="the backbone's file or folder, if it is not the model hub's")
    return parser


def run(args: Namespace) -> int:
    import cv2

    from fedcc.inference.inputs import list_inputs
    from fedcc.inference.model import load_model
    from fedcc.inference.predict import PAGE_FILE, predict_inputs
    from fedcc.report.terminal import printable

    cv2.setNumThreads(1)  # the model's threads already use every core
    out = args.out
    if out.exists() and any(out.iterdir()):
        raise FedccError(f"{out} is not empty; choose another --out")
    inputs = list_inputs(args.inputs, out)
    if not inputs.readable and not inputs.unsupported:
        raise FedccError(printable("\n".join(f"{path}: {reason}" for path, reason in inputs.errors.items())))
    model = load_model(
        args.model,
        args.site,
        mask=not args.no_mask,
        min_score=args.min_score,
        weights=args.weights,
        convert_in_background=inputs.has_at_most(MAX_TORCH_FRAMES),
    )
    if args.labels and model.card.settings.task == "planes":
        raise FedccError("--labels drafts boxes, and this model classifies planes; leave it out")
    if model.card.phantom:
        print("This model was trained on PHANTOM frames, and is of no use on patients.")
    summary = predict_inputs(model, inputs, out, write_drafts=args.labels)
    print(printable(f"{summary.describe_thresholds()}. The results are in {out}; look at {out / PAGE_FILE}"))
    errors = {file.file: file.error for file in summary.files if file.error} | inputs.errors
    for severity, reasons in (("warning", inputs.ignored), ("error", errors)):
        for path, reason in reasons.items():
            print(printable(f"{severity}: {path}: {reason}"), file=sys.stderr)
    return 1 if errors else 0
