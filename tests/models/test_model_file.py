import hashlib
import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from tiny import tiny_settings

from fedcc.errors import FedccError
from fedcc.models.model_file import DamagedModelError, ModelCard, ModelFile, read_model

CARD = ModelCard(settings=tiny_settings(), backbone_sha256="a" * 64, phantom=True, masked=False, round=2, threshold=0.3)
TENSORS = {"head.weight": np.arange(6, dtype=np.float32).reshape(2, 3)}


def test_round_trip(tmp_path):
    ModelFile(CARD, TENSORS).write(tmp_path / "model")
    model = read_model(tmp_path / "model")
    assert model.card.model_dump() == CARD.model_dump()
    assert model.tensors["head.weight"].tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("damage", "reason"), [(lambda raw: raw[:-5], "cut short"), (lambda raw: raw[:-4] + bytes(4), "hash")]
)
def test_damage_is_named(tmp_path, damage, reason):
    ModelFile(CARD, TENSORS).write(file := tmp_path / "model")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(FedccError, match=reason):
        read_model(file)


@pytest.mark.parametrize(("metadata", "reason"), [(None, "not a FedCC model"), ({"fedcc_format": "5"}, "newer")])
def test_foreign_and_newer_files_are_named(tmp_path, metadata, reason):
    save_file(TENSORS, tmp_path / "model", metadata)
    with pytest.raises(FedccError, match=reason):
        read_model(tmp_path / "model")


def read_metadata(file):
    with safe_open(file, "numpy") as opened:
        return opened.metadata()


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        (b":0.3,", b":0.8,"),
        (b"loss 1.5", b"loss 1.6"),
        (b"F32", b"I32"),
        (b"head.weight", b"head.weighs"),
        (b'"fedcc_format"', b'"fedcc_formal"'),
        (b'"fedcc_sha256"', b'"fedcc_sha255"'),
        *((b'"fedcc_format":"4"', b'"fedcc_format":"%c"' % digit) for digit in b"01235x"),
    ],
)
def test_a_changed_card_progress_dtype_or_format_is_damage(tmp_path, original, replacement):
    ModelFile(CARD, TENSORS, "loss 1.5").write(file := tmp_path / "model")
    assert file.read_bytes().count(original) == 1
    file.write_bytes(file.read_bytes().replace(original, replacement))
    with pytest.raises(DamagedModelError, match="hash"):
        read_model(file)


@pytest.mark.parametrize("stored_format", ["3", "4"])
def test_a_file_without_its_hash_does_not_pass_as_an_older_one(tmp_path, stored_format):
    ModelFile(CARD, TENSORS).write(file := tmp_path / "model")
    save_file(TENSORS, file, {"fedcc_format": stored_format, "card": read_metadata(file)["card"], "progress": ""})
    with pytest.raises(DamagedModelError, match="hash"):
        read_model(file)


def test_the_hash_covers_the_stored_text_of_a_card_with_retired_and_missing_settings(tmp_path):
    card = CARD.model_dump() | {"settings": {"background_share": 0.5, "blocks": 1}}
    metadata = {"card": json.dumps(card, indent=2), "fedcc_format": "4", "progress": ""}
    tensor_hash = hashlib.sha256(b"head.weight(2, 3)" + TENSORS["head.weight"].tobytes()).hexdigest()
    contents = json.dumps([metadata, {"head.weight": "float32"}, tensor_hash])
    save_file(TENSORS, tmp_path / "model", metadata | {"fedcc_sha256": hashlib.sha256(contents.encode()).hexdigest()})
    assert read_model(tmp_path / "model").card.settings.blocks == 1


def test_a_card_needs_one_threshold_for_each_class():
    with pytest.raises(FedccError, match="2 values for 1 classes"):
        ModelCard.parse(CARD.model_dump() | {"thresholds": [0.1, 0.2]}, "card")
