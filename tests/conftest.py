import os

import pytest
from hypothesis import settings

settings.register_profile("fedcc", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("fedcc")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests' phantoms, indexes and backbones out of the user's folders, but find downloaded weights there."""
    from huggingface_hub.constants import HF_HOME

    os.environ["HF_HOME"] = HF_HOME
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def weights():
    from fedcc.models.weights import read_backbone_weights

    return read_backbone_weights("dinov2_small", None).tensors


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A federated run that does find the phantom's boxes, under a hostile class name. `sites` is beside it."""
    from tiny import HOSTILE, direct_exchange, open_sites, tiny_settings, write_sites

    from fedcc.federation.coordinator import coordinate
    from fedcc.federation.run_folder import RunFolder

    root = tmp_path_factory.mktemp("trained")
    sites = write_sites(root / "sites", class_names={"CC": HOSTILE})
    model = {"classes": [HOSTILE], "blocks": 2, "image_size": 168, "heads": 2, "head_width": 32, "fine_grid": True}
    settings = tiny_settings(**model, rounds=4, head_rounds=3, head_epochs=15, learning_rate=8e-3, nms_iou=0.3)
    run = RunFolder.create("", root, root / "run")
    coordinate(run.identity(), settings, run, direct_exchange(open_sites(sites)))
    return run
