import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from planes_data import picture, write_planes_db
from safetensors.numpy import load_file
from tiny import tiny_settings

from fedcc.cli.main import main
from fedcc.data.frames import UnreadableFrame
from fedcc.models.factory import create_network
from fedcc.models.weights import starting_weights
from fedcc.pretrain.encoder import Encoder
from fedcc.pretrain.views import ViewDataset, load_views
from fedcc.settings.pretrain import SMALL, PretrainSettings

TINY = {"blocks": 1, "steps": 10, "batch_size": 8, "micro_batch": 2, "global_patches": 4, "local_patches": 2}
TINY |= {"local_crops": 2, "head_width": 16, "prototypes": 32, "gram_share": 0.3, "gram_zoom": 2}
RESULT = "dinov2_small_fetal.safetensors"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for number in range(20):
        picture(number % 3, number).save(folder / f"{number}.png")
    return folder


def arguments(corpus, out, **changes):
    return [
        "pretrain",
        str(corpus),
        f"--out={out}",
        "--recipe=small",
        *(f"--set={k}={v}" for k, v in (TINY | changes).items()),
    ]


@pytest.fixture(scope="module")
def reference(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("reference")
    assert main(arguments(corpus, out)) == 0
    return out


def steps(out):
    return json.loads((out / "pretraining.json").read_text())["steps"]


def assert_same_run(out, reference, weights):
    """To rounding: sums depend on the threads and on their order, and bf16 makes more of that."""
    for ours, theirs in zip(steps(out), steps(reference), strict=True):
        assert ours == pytest.approx(theirs, rel=5e-3, abs=5e-3)
    name = "blocks.0.mlp.fc1.weight"
    ours, theirs = (load_file(one / RESULT)[name] - weights[name] for one in (out, reference))
    assert np.linalg.norm(ours - theirs) < 0.1 * np.linalg.norm(theirs)


def test_the_result_is_a_fetal_backbone_that_the_jobs_take(reference, weights):
    settings = tiny_settings(backbone="dinov2_small_fetal")
    fetal = starting_weights(settings, reference).tensors
    create_network(settings, fetal)
    changed = {name for name in weights if not np.array_equal(fetal[name], weights[name])}
    assert changed == {f"blocks.0.{layer}.weight" for layer in ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")}
    assert [step["gram"] > 0 for step in steps(reference)] == [False] * 7 + [True] * 3


def test_folding_the_adapters_in_keeps_the_features(weights):
    encoder, views = Encoder(PretrainSettings(**SMALL | TINY), weights), torch.full((1, 1, 28, 28), 90)
    for name, parameter in encoder.trainable().items():
        if "lora_B" in name:
            parameter.data.fill_(0.01).cumsum_(0).sin_()
    expected = encoder.encode(views).patches
    merged = create_network(tiny_settings(adaptation="frozen"), {**weights, **encoder.into_backbone()})
    torch.testing.assert_close(merged.backbone(views)[-1], expected, atol=1e-3, rtol=1e-3)


def test_all_weights_can_train(corpus, weights, tmp_path):
    assert main(arguments(corpus, tmp_path, adaptation="full", steps=3)) == 0
    fetal = load_file(tmp_path / RESULT)
    assert not any(np.array_equal(fetal[name], weights[name]) for name in ("cls_token", "patch_embed.proj.weight"))


def test_two_processes_match_one(corpus, reference, weights, tmp_path):
    """This process holds the store, as torchrun's agent does, but on loopback alone."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "OMP_NUM_THREADS": "1"}
    shared |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "fedcc", *arguments(corpus, tmp_path)]
    ranks = [subprocess.Popen(command, env={**os.environ, **shared, "RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    assert_same_run(tmp_path, reference, weights)


def test_a_killed_run_resumes(corpus, reference, weights, tmp_path, capsys):
    with subprocess.Popen([sys.executable, "-m", "fedcc", *arguments(corpus, tmp_path), "--save-every=0"]) as process:
        while not (tmp_path / "checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / RESULT).exists()
    assert main(arguments(corpus, tmp_path, seed=1)) == 1
    assert "seed was 0" in capsys.readouterr().err
    assert main(arguments(corpus, tmp_path)) == 0
    assert "Resuming after step" in capsys.readouterr().out
    assert_same_run(tmp_path, reference, weights)


def test_a_folder_with_test_patients_must_be_curated_first(tmp_path, capsys):
    assert main(arguments(write_planes_db(tmp_path / "db"), tmp_path / "out")) == 1
    assert "fedcc curate" in capsys.readouterr().err


def test_a_loader_worker_gives_the_same_views_and_reports_an_unreadable_frame(tmp_path):
    files = [tmp_path / f"{index}.png" for index in range(4)]
    for seed, file in enumerate(files):
        Image.fromarray(np.random.default_rng(seed).integers(256, size=(64, 64), dtype=np.uint8)).save(file)
    dataset = ViewDataset(files, PretrainSettings(global_patches=4, local_patches=2, local_crops=1, gram_zoom=1))
    expected = next(load_views(dataset, [range(2)], 0))
    _, _, third, _ = np.random.default_rng([0, 0, 0]).permutation(4)
    files[third].write_bytes(b"not a picture")
    batches = load_views(dataset, [range(2), range(2, 4)], 1)
    assert all(one.equal(other) for one, other in zip(next(batches), expected, strict=True))
    with pytest.raises(UnreadableFrame, match=files[third].name):
        next(batches)
