"""`fedcc export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.errors import FedccError


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser("export", help="write a model as one self-contained ONNX file")
    parser.add_argument("model", type=Path, metavar="MODEL", help="a run's model.safetensors")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--site", type=Path, help="a site.yaml that names `backbone_weights` (default: the model hub's)"
    )
    parser.add_argument("--weights", type=Path, help="the backbone's file or folder, if it is not the model hub's")
    return parser


def run(args: Namespace) -> None:
    from fedcc.atomic import write_atomically
    from fedcc.inference.export import converted
    from fedcc.inference.onnx_file import is_onnx
    from fedcc.inference.site_options import read_site_options

    if not is_onnx(args.out):
        raise FedccError(f"--out {args.out}: give a file name that ends in .onnx")
    if is_onnx(args.model):
        raise FedccError(f"{args.model} is already exported; name the model.safetensors of a run folder")
    weights = args.weights or (args.site and read_site_options(args.site).backbone_weights)
    content = converted(args.model, weights).read_bytes()
    if args.out.exists() and args.out.read_bytes() != content:
        raise FedccError(f"{args.out} holds another model; choose another --out, or delete it")
    write_atomically(args.out, content)
    print(f"Wrote {args.out}, {len(content) / 1e6:.0f} MB")
