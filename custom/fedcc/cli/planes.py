"""`fedcc planes`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedcc.errors import FedccError

if TYPE_CHECKING:
    from fedcc.settings.job import JobSettings
    from fedcc.settings.site import SiteSettings


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "planes",
        help="train a classifier of brain planes on this machine",
        description="Train, choose on validation patients, and test once. docs/planes.md describes the protocols.",
    )
    data = "FETAL_PLANES_DB as published, a folder with one folder for each plane, or a site"
    parser.add_argument("data", type=Path, metavar="DATA", help=data)
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run folder (default: runs/planes-TIME)")
    protocols = "the default is `patches`; the other two are the paper's"
    parser.add_argument("--protocol", choices=("patches", "probe", "finetune"), help=protocols)
    parser.add_argument("--weights", type=Path, help="a backbone's file, such as `fedcc pretrain` writes")
    parser.add_argument("--patient-id", metavar="PATTERN", help="finds the patient in a file's name, in class folders")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a job setting, in YAML")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out, or the latest one")
    return parser


def _settings(args: Namespace, site: SiteSettings) -> JobSettings:
    from fedcc.data.planes.site_planes import default_classes
    from fedcc.federation.job_folder import parse_assignments
    from fedcc.models.weights import held_backbones
    from fedcc.settings.job import JobSettings

    values: dict[str, Any] = {"task": "planes", "classes": default_classes(site)}
    if args.protocol:
        values["protocol"] = args.protocol
    if args.weights and len(held := held_backbones(args.weights)) == 1:
        values["backbone"] = held[0]
    settings = JobSettings.parse(values | parse_assignments(args.set), "--set")
    if settings.task != "planes":
        raise FedccError("--set task: this command classifies planes; `fedcc train` runs the other jobs")
    return settings


def run(args: Namespace) -> None:
    from fedcc.data.planes.site_planes import load_plane_data, open_site
    from fedcc.federation.run_folder import RunFolder
    from fedcc.settings.site import site_name

    site = open_site(args.data, args.patient_id, args.weights)
    settings, name = _settings(args, site), site_name(args.data)
    data = load_plane_data(site, settings.classes)
    learned = {frame.classes[0] for frame in data.splits["train"]}
    if absent := [plane for number, plane in enumerate(settings.classes) if number not in learned]:
        raise FedccError(
            f"{args.data}: no training frame is of {', '.join(absent)}; add some, or --set 'classes=[...]'"
        )
    folder = (RunFolder.reopen if args.resume else RunFolder.create)("planes", Path.cwd(), args.out)
    print(f"Run folder: {folder.path}", flush=True)

    from fedcc.federation.pooled import train_pooled
    from fedcc.inference.patch_pca import pca_page
    from fedcc.models.model_file import read_model
    from fedcc.report.local_page import write_local_page

    train_pooled(settings, {name: site}, folder)
    page = folder.sites_path / "patch_features.html"
    write_local_page(page, "planes", pca_page(read_model(folder.model_file), site, data))
    print(f"Pictures of the patch features show frames, so they are beside the run folder: {page}")
