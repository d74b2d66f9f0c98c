"""Each axis of the comparison takes a training step, and comes back whole from its model file."""

from functools import cache

import numpy as np
import pytest
import timm
import torch
from tiny import tiny_settings

from fedcc.data.dataset import examples_of
from fedcc.data.site_data import load_site_data
from fedcc.errors import FedccError
from fedcc.inference.graph import frame_graph
from fedcc.models.factory import create_network, load_network
from fedcc.models.model_file import ModelCard, ModelFile, read_model
from fedcc.models.tensors import tensor_kind
from fedcc.models.weights import starting_weights, stored_file, write_backbone
from fedcc.settings.backbones import BACKBONES, CNNS
from fedcc.settings.job import JobSettings
from fedcc.settings.site import SiteSettings
from fedcc.training.hardware import Hardware
from fedcc.training.loop import Trainer

CPU = Hardware(torch.device("cpu"), torch.float32)
TRANSFORMERS = [name for name, record in BACKBONES.items() if record.family not in ("yolo", "cnn")]
FRAME = torch.randint(256, (1, 1, 40, 56), generator=torch.Generator().manual_seed(0))


@cache
def phantom():
    return load_site_data(SiteSettings(phantom={"scanner": "hera_z20", "patients": 5, "frames_per_patient": 4}), ["CC"])


def step_and_round_trip(settings, folder):
    weights = starting_weights(settings, folder)
    network = create_network(settings, weights.tensors)
    before = {name: parameter.clone() for name, parameter in network.named_parameters()}
    boxed = [one for one in examples_of(phantom(), "train", settings) if one.frame.classes][:2]
    Trainer(network, settings, CPU).train(boxed, 2, [0])
    for name, parameter in network.named_parameters():
        assert (parameter.grad is not None) == parameter.requires_grad, name
        # A scale to which no box is assigned has nothing to learn about sides.
        if tensor_kind(name) == "lora" or not parameter.requires_grad:
            assert torch.equal(parameter, before[name]) != parameter.requires_grad, name
            assert not parameter.requires_grad or parameter.grad.any(), name
    card = ModelCard(settings=settings, backbone_sha256=weights.sha256, phantom=True, masked=False, round=1)
    ModelFile(card, network.shared_tensors()).write(folder / "model.safetensors")
    model = read_model(folder / "model.safetensors")
    with torch.no_grad():
        expected = network.eval().boxes_and_scores(FRAME)
        torch.testing.assert_close(load_network(model, folder).eval().boxes_and_scores(FRAME), expected, rtol=0, atol=0)
        torch.testing.assert_close(frame_graph(model, folder).network.boxes_and_scores(FRAME), expected)
    return {tensor_kind(name) for name, one in network.named_parameters() if not torch.equal(one, before[name])}


def store(backbone, narrow, folder):
    state = narrow(BACKBONES[backbone].architecture).state_dict()
    write_backbone(stored_file(backbone, folder), backbone, {name: one.numpy() for name, one in state.items()})


@pytest.mark.parametrize("backbone", TRANSFORMERS)
@pytest.mark.parametrize(
    ("adaptation", "changed"), [("lora", {"head", "lora"}), ("frozen", {"head"}), ("full", {"head", "backbone"})]
)
def test_every_backbone_with_every_adaptation(backbone, adaptation, changed, narrow, tmp_path):
    store(backbone, narrow, tmp_path)
    settings = tiny_settings(backbone=backbone, adaptation=adaptation, blocks=3, local_epochs=3, augment=False)
    assert step_and_round_trip(settings, tmp_path) == changed


def store_cnn(backbone, directory):
    state = timm.create_model(BACKBONES[backbone].architecture).state_dict()
    tensors = {name: tensor.numpy() for name, tensor in state.items() if tensor.is_floating_point()}
    # timm starts ResNet's residual branches with a scale of zero, which would block their gradients.
    scales = {name: np.ones_like(tensor) for name, tensor in tensors.items() if name.endswith("bn2.weight")}
    write_backbone(stored_file(backbone, directory), backbone, tensors | scales)


@pytest.mark.parametrize(
    ("backbone", "adaptation", "changed"),
    [
        *((backbone, "lora", {"head", "lora"}) for backbone in CNNS),
        ("mobilenetv4_small", "frozen", {"head"}),
        ("mobilenetv4_small", "full", {"head", "backbone"}),
    ],
)
def test_every_cnn(backbone, adaptation, changed, tmp_path):
    store_cnn(backbone, tmp_path)
    settings = tiny_settings(backbone=backbone, adaptation=adaptation, image_size=96, local_epochs=3)
    assert step_and_round_trip(settings, tmp_path) == changed


@pytest.mark.parametrize("backbone", ["dinov2_small", "dinov3_small", "sam_base"])
def test_the_pyramid_on_every_kind_of_transformer(backbone, narrow, tmp_path):
    store(backbone, narrow, tmp_path)
    settings = tiny_settings(backbone=backbone, neck="pyramid", blocks=3, heads=2, local_epochs=3)
    assert not settings.head_only(1)
    assert step_and_round_trip(settings, tmp_path) == {"head", "lora"}


@pytest.mark.parametrize("backbone", ["dinov3_small", "sam_base"])
def test_lora_on_all_layers_is_never_passed_by(backbone, narrow, tmp_path):
    store(backbone, narrow, tmp_path)
    settings = tiny_settings(backbone=backbone, lora_targets="all", local_epochs=2)
    assert step_and_round_trip(settings, tmp_path) == {"head", "lora"}


@pytest.mark.parametrize("scales", [1, 2, 3])
@pytest.mark.parametrize("fine_grid", [False, True])
def test_every_head(scales, fine_grid, narrow, tmp_path):
    store("dinov2_small", narrow, tmp_path)
    settings = tiny_settings(scales=scales, fine_grid=fine_grid, image_size=112, local_epochs=2)
    assert step_and_round_trip(settings, tmp_path) == {"head", "lora"}


def test_each_further_scale_has_cells_and_steps_twice_as_large():
    (output,) = create_network(tiny_settings(scales=3), None).eval()(torch.zeros(1, 1, 56, 56))
    assert output.steps.flatten().tolist() == [1] * 16 + [2] * 4 + [4]
    assert output.centres_xy[16:].tolist() == [[1, 1], [3, 1], [1, 3], [3, 3], [2, 2]]
    certain = output._replace(side_logits=torch.eye(16)[1].expand(1, 21, 4, 16) * 99)
    assert certain.boxes_xyxy()[0, -2:].tolist() == [[1, 1, 5, 5], [-2, -2, 6, 6]]


def test_yolo26n_from_scratch(tmp_path):
    settings = tiny_settings(backbone="yolo26n", pretrained=False, image_size=96)
    assert not settings.head_only(1)
    assert step_and_round_trip(settings, tmp_path) == {"backbone"}


def test_yolos_boxes_are_those_that_ultralytics_decodes():
    network, frame = create_network(tiny_settings(backbone="yolo26n", pretrained=False), {}), FRAME[..., :32, :32]
    boxes, scores = network.eval().boxes_and_scores(frame)
    theirs = network.yolo.eval()((frame / 255).expand(-1, 3, -1, -1))[0].mT
    centres, sizes = theirs[..., :2], theirs[..., 2:4]
    torch.testing.assert_close(32 * boxes, torch.cat([centres - sizes / 2, centres + sizes / 2], -1))
    torch.testing.assert_close(scores, theirs[..., 4:])


@pytest.mark.parametrize(("size", "millions"), [("n", 2.4), ("m", 20.4)])
def test_yolo_has_the_papers_parameter_counts(size, millions):
    network = create_network(JobSettings(backbone=f"yolo26{size}"), None)
    assert sum(one.numel() for one in network.parameters()) == pytest.approx(millions * 1e6, rel=0.02)


@pytest.mark.parametrize("backbone", ["yolo26n", "ultrasam", "sam_base", "dinov2_small_fetal"])
def test_missing_weights_are_never_replaced_by_random_ones(backbone, tmp_path):
    with pytest.raises(FedccError, match=f"fedcc convert {backbone}"):
        starting_weights(tiny_settings(backbone=backbone), tmp_path)


def test_natural_and_fetal_weights_are_never_taken_for_each_other(tmp_path):
    from safetensors.numpy import save_file

    write_backbone(tmp_path / "fetal", "dinov2_small_fetal", {"x": np.zeros(1, np.float32)})
    save_file({"x": np.zeros(1, np.float32)}, tmp_path / "published")
    with pytest.raises(FedccError, match="holds dinov2_small_fetal, not dinov2_small"):
        starting_weights(tiny_settings(), tmp_path / "fetal")
    with pytest.raises(FedccError, match="does not say that it holds"):
        starting_weights(tiny_settings(backbone="dinov2_small_fetal"), tmp_path / "published")


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"backbone": "dinov3_small", "scales": 3},
        {"backbone": "sam_base", "scales": 3},
        {"backbone": "yolo26n"},
        {"backbone": "dinov2_small", "neck": "pyramid"},
        {"backbone": "mobilenetv4_small"},
    ],
)
def test_exports_agree_on_frames_of_any_shape(changes, request, tmp_path):
    from fedcc.inference.graph import to_onnx
    from fedcc.inference.runtime import Runtime

    yolo = changes["backbone"] == "yolo26n"
    settings = tiny_settings(**changes, blocks=3, image_size=112, pretrained=not yolo, local_epochs=3)
    if settings.backbone in TRANSFORMERS:
        store(settings.backbone, request.getfixturevalue("narrow"), tmp_path)
    step_and_round_trip(settings, tmp_path)
    model = read_model(tmp_path / "model.safetensors")
    model = ModelFile(model.card.model_copy(update={"threshold": 0.5}), model.tensors)
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, tmp_path))
    frames = [np.random.default_rng(0).integers(256, size=size, dtype=np.uint8) for size in ((90, 200), (333, 250))]
    for frame, found in Runtime(tmp_path / "model.onnx").detect(frames):
        boxes, scores, _ = frame_graph(model, tmp_path)(torch.from_numpy(frame))
        assert found.scores[0] == pytest.approx(float(scores[0]), rel=0.05)
        assert np.abs(found.boxes_xyxy_px - boxes[0].numpy()).max(1).min() < 2
