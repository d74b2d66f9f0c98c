"""Test F1 and time of `fedcc planes`, over several seeds.

    python benchmarks/plane_accuracy.py DATA --work DIR [--seeds 3] [--set KEY=VALUE]...

Runs that DIR already holds are not repeated. The interval is a 95% bootstrap interval over the test patients, of the
mean over seeds.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
from accuracy import format_interval
from harness import hardware
from runs import run_job

from fedcc.data.planes.site_planes import open_site
from fedcc.inference.evaluate import evaluate_site
from fedcc.study.results import resampled_headline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    print(hardware(), flush=True)
    args.work.mkdir(parents=True, exist_ok=True)
    site, scores, tests = open_site(args.data, None, None), [], []
    for seed in range(args.seeds):
        options = [f"--set={value}" for value in (*args.set, f"seed={seed}")]
        run = run_job(["planes", str(args.data), *options], args.work / f"planes-{seed}")
        metrics = run.metrics
        tests.append(metrics["test"]["pooled"])
        summary = f"round {metrics['best_round']}, test weighted F1 {tests[-1]['weighted_f1']:.3f}"
        print(f"seed {seed}: {run.seconds:.0f} s, {summary}", flush=True)
        outcomes = evaluate_site(run.folder.model_file, args.data, site, "test").outcomes
        scores.append(resampled_headline(outcomes, len(tests[-1]["classes"])))
    print(f"test weighted F1 {format_interval(np.mean(scores, axis=0))}")
    for name in tests[0]["classes"]:
        print(f"{name}: test F1 {fmean(test['classes'][name]['f1'] for test in tests):.3f}")


if __name__ == "__main__":
    main()
