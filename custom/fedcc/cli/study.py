"""`fedcc study`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fedcc.errors import FedccError
from fedcc.shipped import find_study


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "study",
        help="run a grid of settings and seeds, and write the tables that compare them",
        description="Runs that --out already holds are kept, so the same command resumes or extends a study.",
    )
    parser.add_argument("study", type=find_study, metavar="STUDY", help="a study file, or a name such as smoke")
    parser.add_argument("--sites", type=Path, metavar="DIR", help="a folder for each site (default: site_configs)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a job setting for all cells")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--estimate", action="store_true", help="say how long it would take, and stop")
    only.add_argument("--tables", action="store_true", help="write the tables of the finished runs, and run nothing")
    return parser


def run(args: Namespace) -> int:
    from fedcc.federation.job_folder import default_sites, find_sites, parse_assignments
    from fedcc.study.grid import read_study
    from fedcc.study.runs import plan_runs

    study, out = read_study(args.study, parse_assignments(args.set)), args.out
    sites = args.sites or default_sites(study.job, Path.cwd())
    runs = plan_runs(study, find_sites(sites), out)
    if out.exists() and any(out.iterdir()) and not (out / "runs").is_dir():
        raise FedccError(f"{out} is not empty, and holds no study; choose another --out")

    from fedcc.report.local_page import write_local_page
    from fedcc.report.terminal import printable
    from fedcc.study.conduct import conduct, forecast
    from fedcc.study.formats import latex_table, summary_text, write_csv
    from fedcc.study.inputs import pin_inputs
    from fedcc.study.pages import sheet_page, study_page
    from fedcc.study.results import gather

    if not args.estimate:
        (out / "runs").mkdir(parents=True, exist_ok=True)
        pin_inputs(runs)
    expected, failures = ([], {}) if args.tables else forecast(runs)
    if args.estimate:
        return 1 if failures else 0
    failures |= conduct(expected, study.job, sites)
    results, name = gather(study, runs, failures), args.study.stem
    (out / f"{name}.html").write_text(study_page(results), "utf-8", "replace")
    (out / f"{name}.tex").write_text(latex_table(results), "utf-8", "replace")
    write_csv(results, out / f"{name}.csv")
    print(printable(f"\n{summary_text(results)}\nThe tables are in {out / name}.html, .csv and .tex"))
    if sheet := sheet_page(results):
        write_local_page(out / f"{name}.boxes.html", "study", sheet)
        print(printable(f"The models' boxes on the same frames are in {out / name}.boxes.html"))
    if failures:
        raise FedccError(f"{len(failures)} of {len(runs)} runs failed; cure that, and run the same command again")
    return 0
