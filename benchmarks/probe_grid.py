"""The cost of the paper's whole grid of linear probes, beside that of one probe.

    python benchmarks/probe_grid.py DATA [--frames 48]

It trains and scores on the first frames, as `fedcc planes --protocol probe` does. Processor time is counted, so
other work on the machine hardly matters.
"""

import argparse
import time
from pathlib import Path

from harness import hardware

from fedcc.data.dataset import examples_of
from fedcc.data.planes.site_planes import load_plane_data, open_site
from fedcc.models.factory import create_network
from fedcc.models.weights import starting_weights
from fedcc.settings.job import JobSettings
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Trainer

ONE_PROBE = {"probe_blocks": 4, "probe_rates": 1e-3, "losses": "cross_entropy"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=48)
    args = parser.parse_args()
    print(hardware(), flush=True)
    grid = JobSettings(task="planes", protocol="probe", local_epochs=1)
    examples = examples_of(load_plane_data(open_site(args.data, None, None), grid.classes), "train", grid)
    seconds = []
    for settings in (grid, grid.overridden(ONE_PROBE)):  # the grid goes first, and pays for the warm-up
        network = create_network(settings, starting_weights(settings, None).tensors)
        trainer, started = Trainer(network, settings, Hardware.choose("cpu")), time.process_time()
        trainer.train(examples[: args.frames], 1, [0])
        trainer.detect(examples[: args.frames // 4])
        seconds.append(time.process_time() - started)
        print(f"{len(settings.probes)} probe(s): {seconds[-1]:.1f} s", flush=True)
    print(f"The grid costs {seconds[0] / seconds[1]:.2f} times one probe")


if __name__ == "__main__":
    main()
