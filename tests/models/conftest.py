import pytest
import timm
import torch

NARROW = {"depth": 3, "embed_dim": 48, "num_heads": 2}


@pytest.fixture
def narrow(monkeypatch):
    """timm's real architectures, three blocks deep and 48 wide. Gives a function that makes one with random weights."""
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, **options: create(name, **options | NARROW))

    def random_model(name, **options):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return randomised(timm.create_model(name, num_classes=0, **options))

    return random_model


@torch.no_grad()
def randomised(model):
    """No tensor is left at 0 or 1, where a mix-up of two would not show."""
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.add_(0.1 * torch.randn(parameter.shape, generator=generator))
    return model.eval()


@pytest.fixture
def randomise():
    return randomised
