"""`fedcc convert`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.errors import FedccError
from fedcc.settings.backbones import BACKBONES


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "convert",
        help="turn a publisher's checkpoint into a backbone file, once",
        description="Write a backbone's weights as safetensors, where this user's runs find them.",
    )
    parser.add_argument("backbone", choices=BACKBONES, metavar="BACKBONE", help=", ".join(BACKBONES))
    parser.add_argument("file", type=Path, nargs="?", metavar="FILE", help="the checkpoint (default: the model hub's)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a folder or .safetensors file to write instead")
    return parser


def run(args: Namespace) -> None:
    from fedcc.models.convert.conversion import convert_checkpoint
    from fedcc.models.tensors import tensors_sha256
    from fedcc.models.weights import hub_weights_file, read_weights_file, stored_file, write_backbone

    record = BACKBONES[args.backbone]
    if args.file is None and record.hub_repo is None:
        raise FedccError(f"the model hub does not have {args.backbone}; name its checkpoint, from {record.source}")
    out = args.out if args.out and args.out.suffix == ".safetensors" else stored_file(args.backbone, args.out)
    layout, tensors = convert_checkpoint(args.backbone, args.file or hub_weights_file(args.backbone))
    sha256 = tensors_sha256(tensors)
    if not out.exists():
        write_backbone(out, args.backbone, tensors)
    elif read_weights_file(out)[1:] != (sha256, args.backbone):
        raise FedccError(f"{out} holds other weights, which trained models may need; move it, or choose another --out")
    print(f"{args.backbone}, from the layout of {layout}, is in {out}\nHash {sha256[:12]}. Licence: {record.licence}")
