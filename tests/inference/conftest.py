import pytest

import fedcc
from fedcc.cli.main import main
from fedcc.data.frames import read_frame
from fedcc.data.site_data import load_site_data
from fedcc.settings.site import load_site_settings


@pytest.fixture(scope="session")
def site(trained):
    return trained.path.with_name("sites") / "south"


@pytest.fixture(scope="session")
def data(trained, site):
    return load_site_data(load_site_settings(site), trained.read_metrics()["settings"]["classes"])


@pytest.fixture(scope="session")
def boxed(exported, site, data):
    """The training frames that have a box, those that the model is surest of first."""
    model = fedcc.load_model(exported, site, min_score=0)
    return sorted((frame for frame in data.splits["train"] if frame.classes), key=lambda one: -model(one.path)[0].score)


@pytest.fixture(scope="session")
def positives(boxed):
    """Four of them, cut to one even size."""
    frames = [read_frame(frame.path) for frame in boxed[:4]]
    height, width = (min(frame.shape[axis] for frame in frames) // 2 * 2 for axis in (0, 1))
    return [frame[:height, :width].copy() for frame in frames]


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    file = tmp_path_factory.mktemp("export") / "model.onnx"
    assert main(["export", str(trained.model_file), "--out", str(file)]) == 0
    return file
