"""One real training step at a site, with no server. Nothing is stored or sent."""

from pathlib import Path
from tempfile import TemporaryDirectory

from fedcc.data.dataset import examples_of
from fedcc.data.job_data import load_job_data
from fedcc.federation.messages import Request
from fedcc.federation.site import Site
from fedcc.federation.site_records import SiteRecords
from fedcc.models.factory import create_network
from fedcc.models.weights import starting_weights
from fedcc.settings.job import JobSettings
from fedcc.settings.site import SiteSettings
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Trainer


def run_trial_step(site: SiteSettings, job: JobSettings) -> float:
    """Answer the job's `check` task, then train on one micro-batch and score it. Returns the loss."""
    with TemporaryDirectory(prefix="fedcc-") as directory:
        request = Request(run_id="preflight", settings=job)
        Site("preflight", site, SiteRecords(Path(directory)), lambda *_: None).answer("check", request, {})
    examples = examples_of(load_job_data(site, job), "train", job)
    labelled_first = sorted(examples, key=lambda example: not example.frame.classes)
    batch = labelled_first[: min(job.micro_batch, job.batch_size)]
    network = create_network(job, starting_weights(job, site.backbone_weights).tensors, job.seed)
    trainer = Trainer(network, job.model_copy(update={"local_epochs": 1, "min_local_steps": 1}), Hardware.of(site))
    loss = trainer.train(batch, job.rounds, [job.seed])
    trainer.detect(batch[:1])
    return loss
