from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import tiny_settings

from fedcc.data.dataset import Example, FrameDataset, collate, examples_of
from fedcc.data.site_data import load_site_data
from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.site_records import error_kind
from fedcc.models.detector import Detector
from fedcc.models.factory import create_network
from fedcc.settings.site import SiteSettings
from fedcc.training.evaluation import tally_of
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Trainer
from fedcc.training.schedule import rate_share, split_evenly

CPU = Hardware(torch.device("cpu"), torch.float32)
SITE = SiteSettings(phantom={"scanner": "hera_z20", "patients": 5, "frames_per_patient": 4})


def examples(settings):
    return examples_of(load_site_data(SITE, ["CC"]), "train", settings)


def state(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"lora_targets": "all"},
        {"adaptation": "frozen"},
        {"adaptation": "full"},
        {"heads": 2, "fine_grid": True, "lora_blocks": 1},
    ],
)
def test_every_trainable_tensor_gets_a_gradient_and_no_other_changes(weights, changes):
    settings = tiny_settings(blocks=2, batch_size=12, local_epochs=3, image_size=112, **changes)
    model = Detector(settings, weights)
    before = state(model)
    Trainer(model, settings, CPU).train(examples(settings), 2, [0])
    for name, parameter in model.named_parameters():
        assert torch.equal(parameter, before[name]) != parameter.requires_grad, name
        assert not parameter.requires_grad or parameter.grad.abs().sum() > 0, name


def test_accumulated_gradients_equal_the_whole_batchs(weights):
    settings = tiny_settings(image_size=112)
    model = Detector(settings, weights).eval()  # freezes BatchNorm
    dataset = FrameDataset(examples(settings), settings)
    samples = sorted((dataset[index, None] for index in range(12)), key=lambda sample: len(sample.classes))

    def gradients(size):
        model.zero_grad()
        loss = Trainer(model, settings, CPU).accumulate(collate(samples[at : at + size]) for at in range(0, 12, size))
        return loss, [parameter.grad.clone() for parameter in model.parameters() if parameter.requires_grad]

    torch.testing.assert_close(gradients(5), gradients(12), rtol=1e-4, atol=1e-5)


def test_head_rounds_leave_the_adapters_alone_and_do_not_depend_on_the_cache(weights, tmp_path):
    settings, results = tiny_settings(blocks=2, heads=2, fine_grid=True), []
    for _ in ("cold", "warm"):
        model = Detector(settings, weights)
        start = model.shared_tensors()
        Trainer(model, settings, CPU, feature_cache=tmp_path).train(examples(settings), 1, [0])
        results.append(model.shared_tensors())
    assert len(list(tmp_path.iterdir())) == 12
    for name, value in results[0].items():
        assert np.array_equal(value, results[1][name])
        assert np.array_equal(value, start[name]) == ("lora" in name or "late" in name), name


def test_training_finds_the_boxes(weights, tmp_path):
    settings = tiny_settings(blocks=4, image_size=168, head_width=32, head_epochs=40, learning_rate=3e-3, rounds=1)
    model, frames = Detector(settings, weights), examples(settings)
    assert tally_of(Trainer(model, settings, CPU).detect(frames), 1).scores(0.5).map50 < 0.2
    Trainer(model, settings, CPU, feature_cache=tmp_path).train(frames, 1, [0])
    assert tally_of(Trainer(model, settings, CPU).detect(frames), 1).scores(0.5).map50 > 0.8


def test_bf16_gives_nearly_the_float32_loss(weights):
    settings = tiny_settings(batch_size=12, micro_batch=12, heads=2, fine_grid=True)
    plain, mixed = (
        Trainer(Detector(settings, weights), settings, hardware).train(examples(settings), 2, [0])
        for hardware in (CPU, Hardware(CPU.device, torch.bfloat16))
    )
    assert mixed != plain
    assert mixed == pytest.approx(plain, rel=0.05)


def test_the_learning_rate_follows_the_global_round():
    settings = tiny_settings(rounds=5, head_rounds=0)
    assert rate_share(settings, 1, 0, 100) == pytest.approx(1 / 5)
    assert rate_share(settings, 3, 50, 100) == pytest.approx(0.525)
    assert rate_share(tiny_settings(schedule="constant"), 3, 0, 100) == 1


def test_the_adapters_start_at_the_peak_rate_after_the_head_rounds():
    settings = tiny_settings(rounds=8, head_rounds=7)
    assert rate_share(settings, 7, 99, 100) == pytest.approx(0.05, abs=1e-3)
    assert rate_share(settings, 8, 4, 100) > 0.99
    assert rate_share(settings, 8, 50, 100) == pytest.approx(0.525)


def test_stored_features_give_the_whole_models_detections(weights, tmp_path):
    settings = tiny_settings(blocks=2, heads=2, fine_grid=True)
    model, frames = Detector(settings, weights), examples(settings)
    whole, quick = (Trainer(model, settings, CPU, feature_cache=cache).detect(frames) for cache in (None, tmp_path))
    for one, other in zip(whole, quick, strict=True):
        assert one.found.scores[0] == pytest.approx(other.found.scores[0], rel=1e-3)


@pytest.mark.parametrize("share", [1e-9, 0.5])
def test_an_epoch_reads_every_frame_whatever_background_share_says(weights, monkeypatch, share):
    settings, paths, read_pixels = tiny_settings(background_share=share), [], Example.pixels
    monkeypatch.setattr(Example, "pixels", lambda example: paths.append(example.frame.path) or read_pixels(example))
    frames = examples(settings)
    Trainer(Detector(settings, weights), settings, CPU).train(frames, 2, [0])
    assert sorted(paths) == sorted(example.frame.path for example in frames)


@pytest.mark.parametrize(("min_steps", "epochs", "expected_epochs"), [(1, 1, 1), (5, 1, 3), (6, 1, 3), (5, 4, 4)])
def test_a_small_site_takes_whole_epochs_up_to_min_local_steps(weights, min_steps, epochs, expected_epochs):
    settings, totals = tiny_settings(min_local_steps=min_steps, local_epochs=epochs), set()
    trainer = Trainer(Detector(settings, weights), settings, CPU, lambda label, done, total: totals.add(total))
    trainer.train(examples(settings), 2, [0])  # 12 frames, so two steps in an epoch
    assert totals == {12 * expected_epochs}


@given(st.integers(1, 300), st.integers(1, 400))
def test_split_evenly_leaves_no_small_remainder(item_count, max_size):
    parts = split_evenly(range(item_count), max_size)
    sizes = [len(part) for part in parts]
    assert sorted(item for part in parts for item in part) == list(range(item_count))
    assert max(sizes) <= max_size and max(sizes) - min(sizes) <= 1
    assert (len(parts) - 1) * max_size < item_count


@pytest.mark.parametrize(("batch_size", "micro_batch"), [(1, 1), (11, 11), (12, 5)])
def test_running_means_weigh_all_frames_equally_for_any_batch_size(weights, batch_size, micro_batch):
    sizes = {"batch_size": batch_size, "micro_batch": micro_batch}
    settings = tiny_settings(**sizes, learning_rate=1e-30, augment=False, square=True, local_epochs=2)
    model, frames = Detector(settings, weights), examples(settings)
    convolution, normalisation, _ = model.head.members[0].neck[0].reduce
    with torch.no_grad():
        pixels = torch.stack([torch.from_numpy(example.pixels())[None] for example in frames])
        expected = convolution(model.maps(pixels)[0]).mean((0, 2, 3))
    Trainer(model, settings, CPU).train(frames, 2, [0])
    torch.testing.assert_close(normalisation.running_mean, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "layer"),
    [({}, "scores.2.bias"), ({"backbone": "yolo26n", "pretrained": False, "image_size": 64}, "cv3.0.2.bias")],
)
def test_an_unlabelled_class_gets_no_gradient(weights, changes, layer):
    settings = tiny_settings(classes=["CC", "palate"], **changes)
    model = create_network(settings, weights)
    dataset = FrameDataset([example._replace(unlabelled_classes=(1,)) for example in examples(settings)], settings)
    Trainer(model, settings, CPU).accumulate([collate([dataset[index, None] for index in range(12)])])
    (gradient,) = (parameter.grad for name, parameter in model.named_parameters() if name.endswith(layer))
    assert gradient[0] != 0 and gradient[1] == 0


def test_nan_scores_raise(weights):
    settings = tiny_settings()
    model = Detector(settings, weights)
    model.head.members[0].scores[0][1].running_var[0] = -1
    with pytest.raises(FedccError, match="NaN") as raised:
        Trainer(model, settings, CPU).detect(examples(settings))
    assert raised.value.kind == ErrorKind.DIVERGED


def test_loader_workers_give_the_same_update(weights, monkeypatch):
    settings, updates = tiny_settings(local_epochs=3, micro_batch=2), []
    for worker_count in (0, 4):
        monkeypatch.setattr(Hardware, "loader_workers", worker_count)
        model = Detector(settings, weights)
        Trainer(model, settings, CPU).train(examples(settings), 2, [0])
        updates.append(model.shared_tensors())
    np.testing.assert_equal(*updates)


def test_an_unreadable_frame_in_a_loader_worker_is_a_data_error(weights, monkeypatch, tmp_path):
    monkeypatch.setattr(Hardware, "loader_workers", 2)
    settings, damaged = tiny_settings(), tmp_path / "damaged.png"
    damaged.write_bytes(b"not a picture")
    first, *others = examples(settings)
    frames = [*others, first._replace(frame=replace(first.frame, path=damaged))]
    with pytest.raises(FedccError, match=r"damaged\.png") as raised:
        Trainer(Detector(settings, weights), settings, CPU).train(frames, 2, [0])
    assert error_kind(raised.value) == ErrorKind.DATA
