import numpy as np
import torch
from tiny import PROJECT, TINY, direct_exchange, open_sites, write_sites

from fedcc.federation.coordinator import coordinate
from fedcc.federation.job_folder import read_job_settings
from fedcc.federation.run_folder import RunFolder
from fedcc.models.model_file import read_model
from fedcc.models.tensors import tensors_sha256
from fedcc.training.proximal import Proximal


def test_the_gradient_is_that_of_the_papers_term():
    start, weights = torch.tensor([1.0, -2.0]), torch.nn.Parameter(torch.tensor([1.0, -2.0]))
    proximal = Proximal([weights, idle := torch.nn.Parameter(torch.ones(1))], mu=0.3)
    weights.data += torch.tensor([0.5, 4.0])
    (expected,) = torch.autograd.grad(weights.prod() + 0.3 / 2 * (weights - start).square().sum(), weights)
    weights.prod().backward()
    proximal.add_gradient()
    torch.testing.assert_close(weights.grad, expected)
    torch.testing.assert_close(weights.grad, torch.tensor([2 + 0.15, 1.5 + 1.2]))
    assert idle.grad is None


def test_mu_0_is_fedavg_and_a_large_mu_holds_the_sites_back(tmp_path):
    exchange = direct_exchange(open_sites(write_sites(tmp_path / "sites")))

    def rounds(job, **changes):
        values = {**TINY, "demo": {}, "rounds": 2, "min_local_steps": 1, "batch_size": 4, **changes}
        run = RunFolder.create(job, tmp_path)
        coordinate(run.identity(), read_job_settings(PROJECT / "jobs" / job).overridden(values), run, exchange)
        return [read_model(file).tensors for file in run.checkpoint_files()]

    def moved(first, second):
        return sum(np.square(second[name] - first[name]).sum() for name in first if "running" not in name)

    fedavg = rounds("fedcc_fedavg")
    assert tensors_sha256(rounds("fedcc_fedprox", proximal_mu=0)[-1]) == tensors_sha256(fedavg[-1])
    assert moved(*rounds("fedcc_fedprox", proximal_mu=1e4)) < moved(*fedavg) / 2


def test_the_fedprox_job_differs_from_fedavg_in_mu_alone():
    fedavg, fedprox = (read_job_settings(PROJECT / "jobs" / name) for name in ("fedcc_fedavg", "fedcc_fedprox"))
    assert {name for name, value in fedprox if value != getattr(fedavg, name)} == {"proximal_mu"}
