"""Accuracy, time, traffic and overhead of a job, beside pooled and lone training, `fedcc_paper` and YOLO26n.

    python benchmarks/accuracy.py SITES --work DIR --classes CSP [--seeds 3] [--parts federated pooled ...]

Runs go one at a time, so keep the machine quiet. Those that DIR already holds are kept or resumed. Intervals are
95% bootstrap intervals over the test patients, of the mean over seeds; differences are paired. The parts:

    pooled   `fedcc train` on all sites' frames       alone    each smaller site on its own frames
    frozen   federated, with `adaptation: frozen`     few      federated, on 33 training patients
    unseen   federated without the smallest site, and scored on all of that site's frames
    paper    the time that `fedcc_paper` takes        yolo     YOLO26n, which needs the `benchmarks` extra
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np
from harness import hardware
from runs import Run, race_paper, run_job
from subsets import write_site_subset

from fedcc.data.records import SPLITS, Split
from fedcc.data.site_data import load_site_data
from fedcc.federation.job_folder import find_sites
from fedcc.inference.evaluate import evaluate_site
from fedcc.settings.site import load_site_settings
from fedcc.study.formats import interval_text
from fedcc.study.results import Interval, resampled_headline
from fedcc.training.evaluation import Detections, Outcome

PARTS = ("federated", "pooled", "alone", "frozen", "few", "unseen", "paper", "yolo")
PAPER_RATIO = 10
FEW_PATIENT_COUNT = 33


@cache
def compute_outcomes(model: Path, site: Path, split: Split) -> list[Outcome]:
    outcomes = evaluate_site(model, site, load_site_settings(site), split).outcomes
    return [one._replace(frame=replace(one.frame, patient=f"{site.name}/{one.frame.patient}")) for one in outcomes]


def resample_score(runs: Sequence[Run], sites: Sequence[Path], splits: Sequence[Split] = ("test",)) -> np.ndarray:
    """The mean over `runs` of the headline score, and then of each resample of the patients."""
    scores = []
    for run in runs:
        parts = (compute_outcomes(run.folder.model_file, site, split) for site in sites for split in splits)
        scores.append(resampled_headline(list(chain(*parts)), len(run.metrics["settings"]["classes"])))
    return np.mean(scores, axis=0)


def format_seconds(seconds: float | None) -> str:
    return f"{seconds:.0f} s" if seconds else "never"


def format_interval(values: np.ndarray) -> str:
    return interval_text(Interval.of(values))


def print_runs(name: str, runs: Sequence[Run], target_map50: float) -> None:
    for seed, run in enumerate(runs):
        metrics = run.metrics
        rounds, best = metrics["rounds"], metrics["best_round"]
        outside = [1 - sum(one["site_seconds"].values()) / one["seconds"] for one in rounds]
        per_round = {way: f"{count / len(rounds) / 1e6:.2f} MB" for way, count in metrics["bytes"].items()}
        val, test = (split["pooled"]["map50"] for split in (rounds[best - 1]["val"], metrics["test"]))
        share = fmean(outside, [one["seconds"] for one in rounds])
        parts = (
            f"{name}, seed {seed}: {run.seconds:.0f} s",
            f"val {target_map50}: {format_seconds(run.get_seconds_to(target_map50))}",
            f"round {best}: val {val:.3f}, test {test:.3f}",
            f"a round: {per_round}",
            f"outside training and validation: {share:.1%}, at most {max(outside):.1%}",
        )
        print(*parts, sep="; ", flush=True)
    tests = [run.metrics["test"]["pooled"] for run in runs]
    print(f"{name}: test mAP50-95 {fmean(test['map50_95'] for test in tests):.3f}")
    for class_name in tests[0]["classes"]:
        if class_name not in tests[0]["withheld"]:
            ap50, ap50_95 = (fmean(test["classes"][class_name][key] for test in tests) for key in ("map50", "map50_95"))
            print(f"{name}, {class_name}: test AP50 {ap50:.3f}, AP50-95 {ap50_95:.3f}")


def compare_yolo(args: argparse.Namespace, sites: Sequence[Path], runs: Sequence[Run]) -> np.ndarray:
    result = args.work / "yolo/yolo.json"
    if not result.exists():
        script = Path(__file__).with_name("yolo_baseline.py")
        command = [sys.executable, script, args.sites, result.parent, "--classes", *args.classes]
        subprocess.run(
            command + ["--weights", args.yolo_weights] * bool(args.yolo_weights), stdout=sys.stderr, check=True
        )
    epochs, found = json.loads(result.read_text()).values()
    best_seconds, best = max(epochs, key=lambda epoch: epoch[1])
    print(f"YOLO26n: {epochs[-1][0]:.0f} s for {len(epochs)} epochs; best val {best:.3f} after {best_seconds:.0f} s")
    print("The same val, federated, by seed:", ", ".join(format_seconds(run.get_seconds_to(best)) for run in runs))
    outcomes = []
    for site in sites:
        for frame in load_site_data(load_site_settings(site), args.classes, ["test"]).splits["test"]:
            boxes, scores, classes = found[str(frame.path)]
            detections = Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(classes, int))
            outcomes.append(Outcome(replace(frame, patient=f"{site.name}/{frame.patient}"), detections))
    return resampled_headline(outcomes, len(args.classes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sites", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--classes", nargs="+", default=["CC"])
    parser.add_argument("--job", default="fedcc_lite")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--target", type=float, default=0.7, help="the validation mAP50 whose time is reported")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="federated always runs")
    parser.add_argument("--yolo-weights", help="yolo26n.pt (default: train from scratch)")
    args = parser.parse_args()
    print(hardware(), flush=True)
    args.work.mkdir(parents=True, exist_ok=True)
    sites = list(find_sites(args.sites).values())
    options = [f"--set=classes={args.classes}", *(f"--set={value}" for value in args.set)]

    def run_seeds(name: str, command: str, *more: str, sites_directory: Path = args.sites) -> list[Run]:
        arguments = [command, args.job, f"--sites={sites_directory}", *options, *more]
        runs = [run_job([*arguments, f"--set=seed={seed}"], args.work / f"{name}-{seed}") for seed in range(args.seeds)]
        print_runs(name, runs, args.target)
        return runs

    federated = run_seeds("federated", "simulate")
    scores = {"federated": resample_score(federated, sites)}
    sites_by_size = sorted(sites, key=lambda site: federated[0].metrics["sites"][site.name]["train_frames"])
    if "pooled" in args.parts:
        scores["pooled"] = resample_score(run_seeds("pooled", "train"), sites)
    if "frozen" in args.parts:
        scores["frozen"] = resample_score(run_seeds("frozen", "simulate", "--set=adaptation=frozen"), sites)
    if "few" in args.parts:
        for site in sites:
            write_site_subset(site, args.work / "few" / site.name, args.classes, FEW_PATIENT_COUNT // len(sites))
        scores["few"] = resample_score(run_seeds("few", "simulate", sites_directory=args.work / "few"), sites)
    if "yolo" in args.parts:
        scores["YOLO26n"] = compare_yolo(args, sites, federated)
    for name, values in scores.items():
        difference = f"; federated minus this: {format_interval(scores['federated'] - values)}" * (name != "federated")
        print(f"{name}: test mAP50 {format_interval(values)}{difference}", flush=True)
    if "unseen" in args.parts:
        unseen, *others = sites_by_size
        for site in others:
            write_site_subset(site, args.work / "unseen" / site.name, args.classes, None)
        runs = run_seeds("unseen", "simulate", sites_directory=args.work / "unseen")
        print(f"{unseen.name}, left out of training: mAP50 {format_interval(resample_score(runs, [unseen], SPLITS))}")
    if "alone" in args.parts:
        for site in sites_by_size[:-1]:
            alone = resample_score(run_seeds(f"alone-{site.name}", "train", f"--only={site.name}"), [site])
            together = resample_score(federated, [site])
            intervals = map(format_interval, (alone, together, together - alone))
            print("{}: alone {}, federated {}, gain {}".format(site.name, *intervals))
    if "paper" in args.parts:
        limit = PAPER_RATIO * (federated[0].get_seconds_to(args.target) or federated[0].seconds)
        verdict = race_paper(args.work / "paper", [f"--sites={args.sites}", *options], args.target, limit)
        print(f"fedcc_paper, val {args.target}: {verdict}")


if __name__ == "__main__":
    main()
