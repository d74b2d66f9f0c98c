"""A run without FLARE: one model trains on the pooled frames of the given sites, which may be just one."""

from collections.abc import Generator, Mapping
from dataclasses import replace

from fedcc.data.dataset import examples_of
from fedcc.federation.coordinator import coordinate
from fedcc.federation.exchange import Exchange
from fedcc.federation.local_sites import use_local_sites
from fedcc.federation.messages import Message, read_request
from fedcc.federation.run_folder import RunFolder
from fedcc.federation.site import Site
from fedcc.federation.site_records import SiteRecords
from fedcc.settings.job import JobSettings
from fedcc.settings.site import SiteSettings
from fedcc.training.progress import ProgressLog


def train_pooled(settings: JobSettings, site_settings: Mapping[str, SiteSettings], run: RunFolder) -> None:
    """Each site is still validated and tested apart. The first site's hardware trains."""
    sites = [
        Site(name, one, SiteRecords(run.sites_path / name), ProgressLog(name), federated=False)
        for name, one in site_settings.items()
    ]

    def transport(task: str, message: Message) -> Generator[tuple[str, Message]]:
        request, tensors = read_request(message), message.read_tensors()
        if task != "train":
            yield from ((site.name, site.answer(task, request, tensors)) for site in sites)
            return
        data = [site.load_training_data(request) for site in sites]
        examples = [example for one in data for example in examples_of(one, "train", request.settings)]
        with replace(sites[0], progress=ProgressLog("+".join(site_settings))).turn(request, tensors) as turn:
            vals = [turn.validate_received(one) for one in data]
            loss, update = turn.train(examples)
            seconds = turn.seconds / len(sites)
        # Every site reports the one update, and the average of equal updates is that update.
        for site, one, val in zip(sites, data, vals, strict=True):
            yield site.name, Message.of(site.build_train_reply(request, one, loss, val, seconds), update)

    exchange = Exchange(transport, list(site_settings), on_wire=False)
    with use_local_sites(run, settings, site_settings):
        coordinate(run.identity(), settings.model_copy(update={"quorum": None}), run, exchange)
