"""What a site's replies say about few patients."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from patient_sites import write_patient_site, write_site_file
from tiny import open_sites, run_directly, tiny_settings

from fedcc.cli.main import main
from fedcc.errors import ErrorKind, FedccError
from fedcc.federation.gate import rebuild_reply
from fedcc.federation.messages import Request
from fedcc.federation.site_records import SiteRecords
from fedcc.models.factory import create_network
from fedcc.models.model_file import ModelCard, read_model
from fedcc.models.tensors import tensors_sha256
from fedcc.models.weights import starting_weights
from fedcc.report.tables import results_table

BOTH_CLASSES = tiny_settings(classes=["CC", "Rare"], rounds=2)


def run_through_filter(directory, settings):
    """Returns the run, and each site's latest reply to each task."""
    sites, replies = {site.name: site for site in open_sites(directory / "sites")}, {}

    def apply_filter(site, task, request, message):
        replies[site, task] = json.loads(message.body)
        return rebuild_reply(task, message, request.settings, sites[site].settings)

    return run_directly(directory / "run", directory / "sites", settings, tamper=apply_filter), replies


def test_the_papers_consortium_trains_under_the_default_policy(tmp_path):
    for name, counts in {"chieti": (15, 3, 10), "foggia": (9, 3, 4), "verona": (9, 2, 3)}.items():
        write_patient_site(tmp_path / "sites" / name, counts)
    run, replies = run_through_filter(tmp_path, tiny_settings(rounds=2))
    metrics = run.read_metrics()
    assert [replies[site, "train"]["patients"] for site in metrics["members"]] == [15, 9, 9]
    assert metrics["test_boxes"] == {"chieti": 10, "foggia": 4, "verona": 3}
    assert [bool(intervals) for intervals in metrics["intervals"].values()] == [True, False, False]
    assert all(scores["withheld"] == [] for scores in metrics["test"]["sites"].values())


def test_scores_and_counts_of_one_patient_are_withheld_and_shown_as_such(tmp_path):
    write_patient_site(tmp_path / "sites/north", (6, 3, 1), (5, 1, 1))
    write_patient_site(tmp_path / "sites/south", (6, 2, 6), (5, 2, 2))
    run, replies = run_through_filter(tmp_path, BOTH_CLASSES)
    check, test, (common, rare) = (
        replies["north", "check"],
        replies["north", "test"],
        replies["north", "validate"]["tally"],
    )
    assert (check["val_boxes"], check["test_frames"], test["frames"], common["truths"]) == (3, None, None, 3)
    assert not any(np.any(value) for tally in (rare, *test["tally"]) for value in tally.values())
    assert replies["south", "test"]["intervals"] is None  # six patients have CC, but two have Rare

    metrics = run.read_metrics()
    assert metrics["test"]["sites"]["north"]["withheld"] == ["CC", "Rare"]
    assert metrics["test"]["sites"]["north"]["classes"]["CC"]["map50"] is None
    assert metrics["test"]["pooled"]["classes"] == metrics["test"]["sites"]["south"]["classes"]
    assert read_model(run.model_file).card.thresholds == tuple(metrics["test"]["thresholds"].values())
    assert "\nnorth   withheld" in results_table(metrics)
    assert "<td>withheld</td>" in (run.path / "report.html").read_text()


@pytest.mark.parametrize(("patient_count", "kind"), [(0, ErrorKind.CLASSES), (1, ErrorKind.PATIENTS)])
def test_a_class_needs_its_patients_at_each_site_unless_it_is_unlabelled(tmp_path, capsys, patient_count, kind):
    north = write_patient_site(tmp_path / "sites/north", (6, 2, 2), (patient_count, 0, 0))
    write_patient_site(tmp_path / "sites/south", (6, 2, 2), (6, 2, 2))
    (site, _), request = open_sites(tmp_path / "sites"), Request(run_id="run", settings=BOTH_CLASSES, round=1)
    for task in ("check", "train"):
        with pytest.raises(FedccError, match="unlabelled_classes") as raised:
            site.answer(task, request, {})
        assert raised.value.kind == kind

    assert main(["check", str(north), "--no-page", "--classes", "CC", "Rare"]) == (0 if patient_count else 1)
    assert f"{patient_count} training patients have Rare" in capsys.readouterr().out

    write_site_file(north, unlabelled_classes=["Rare"])
    run, replies = run_through_filter(tmp_path, BOTH_CLASSES)
    assert replies["north", "train"]["class_patients"] == [6, None]
    assert not any(replies["north", "test"]["tally"][1]["detections"])
    assert "unlabelled" in results_table(run.read_metrics())


def test_a_provisioned_site_draws_from_its_secret_and_repeats_itself(tmp_path):
    write_patient_site(tmp_path / "sites/north")
    (site,), settings = open_sites(tmp_path / "sites"), tiny_settings(head_rounds=0)
    backbone_sha256 = starting_weights(settings, None).sha256
    card = ModelCard(settings=settings, backbone_sha256=backbone_sha256, phantom=False, masked=False, round=0)
    request, tensors = Request(run_id="run", settings=settings, round=1, card=card), create_network(settings, None)

    def hash_update(kit):
        provisioned = replace(site, records=SiteRecords(tmp_path / kit), provisioned=True)
        return tensors_sha256(provisioned.answer("train", request, tensors.shared_tensors()).read_tensors())

    assert hash_update("kit") == hash_update("kit") != hash_update("other_kit")
    assert (tmp_path / "kit/secret").stat().st_mode & 0o077 == 0


REFUSE_LARGE_MODEL = """
import sys
from pathlib import Path
from tiny import open_sites, tiny_settings
from fedcc.errors import FedccError
from fedcc.federation.messages import Request
from fedcc.models.model_file import ModelCard

(site,), settings = open_sites(Path(sys.argv[1])), tiny_settings(heads=16, head_width=1024, scales=3)
card = ModelCard(settings=settings, backbone_sha256="", phantom=False, masked=False, round=1, threshold=0.5)
for task in ("check", "train", "validate", "test"):
    try:
        site.answer(task, Request(run_id="large", settings=settings, round=1, card=card), {})
    except FedccError as error:
        print(error.kind)
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def test_a_large_model_is_refused_before_it_is_built(tmp_path, request):
    write_patient_site(tmp_path / "sites/north")
    command = [sys.executable, "-c", REFUSE_LARGE_MODEL, tmp_path / "sites"]
    *kinds, peak_kb = subprocess.check_output(command, cwd=request.path.parents[1], text=True).split()
    assert kinds == ["size", "size", "version", "version"]
    assert int(peak_kb) < 2_500_000
