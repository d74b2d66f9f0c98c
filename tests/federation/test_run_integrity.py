"""A run that went wrong says so, and a score belongs to its data."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from patient_sites import move_patient, write_patient_site, write_site_file
from PIL import Image
from tiny import TINY, run_directly, tiny_settings

from fedcc.cli.main import main
from fedcc.federation.exchange import RunError
from fedcc.federation.messages import Message
from fedcc.federation.run_folder import RunFolder
from fedcc.federation.selection import get_default_min_score
from fedcc.settings.job import JobSettings
from fedcc.training.confusion import Confusion
from fedcc.training.loop import Trainer

SETTINGS = tiny_settings(rounds=2)


@pytest.fixture
def sites(tmp_path):
    for name in ("north", "south"):
        write_patient_site(tmp_path / "sites" / name)
    return tmp_path / "sites"


def run_command(command, sites, *options):
    assignments = [f"--set={key}={value}" for key, value in (TINY | {"rounds": 2}).items()]
    return main([command, "fedcc_paper", f"--sites={sites}", f"--out={sites.parent / 'run'}", *assignments, *options])


@pytest.mark.parametrize(
    ("suffix", "change", "reason"),
    [
        ("scores.2.weight", lambda tensor: tensor * 1e6, "changes .*scores"),
        ("scores.2.bias", lambda tensor: tensor + 1, "changes .*scores"),
        ("scores.0.1.running_var", lambda tensor: -tensor, "negative variance"),
        ("scores.0.1.running_var", lambda tensor: tensor * 1e6, "statistics"),
        ("scores.0.1.running_mean", lambda tensor: tensor + 1e3, "statistics"),
    ],
)
def test_an_implausible_update_is_never_averaged(sites, tmp_path, suffix, change, reason):
    def tamper(site, task, request, message):
        if (site, task, request.round) != ("north", "train", 2):
            return message
        tensors = {name: change(one) if name.endswith(suffix) else one for name, one in message.read_tensors().items()}
        return Message(message.body, Message.of(request, tensors).tensors)

    with pytest.raises(RunError, match=f"north sent an update that .*{reason}"):
        run_directly(tmp_path / "run", sites, SETTINGS, tamper=tamper)
    with_quorum = run_directly(tmp_path / "run", sites, SETTINGS.overridden({"quorum": 1}), tamper=tamper)
    assert list(with_quorum.read_metrics()["rounds"][1]["sites"]) == ["south"]


def test_a_site_cannot_claim_more_frames_than_it_has(sites, tmp_path):
    def tamper(site, task, request, message):
        return message._replace(body=message.body.replace('{"frames":12,', '{"frames":1000000,'))

    with pytest.raises(RunError, match="claims 1000000 frames"):
        run_directly(tmp_path / "run", sites, SETTINGS, tamper=tamper)


def test_honest_sites_of_very_different_size_pass(tmp_path):
    write_patient_site(tmp_path / "sites/large", (250, 2, 2))
    write_patient_site(tmp_path / "sites/small", (5, 2, 2))
    settings = tiny_settings(rounds=2, learning_rate=2e-2, schedule="constant", min_validation_score=None)
    rounds = run_directly(tmp_path / "run", tmp_path / "sites", settings).read_metrics()["rounds"]
    assert [one["sites"] for one in rounds] == [{"large": 500, "small": 10}] * 2


def test_a_run_that_learned_nothing_fails_and_keeps_its_checkpoints_and_report(sites, capsys):
    options = ["--set=learning_rate=1.0e-30", "--set=min_validation_score=null"]
    run = RunFolder(sites.parent / "run")
    assert run_command("train", sites, *options) == 1
    assert "`min_validation_score` is 0.100. Likely causes" in capsys.readouterr().err
    assert run.read_status().status == "failed" and "test" not in run.read_metrics()
    assert run.checkpoint_file(2).exists() and not run.model_file.exists()
    assert "This run FAILED" in (run.path / "report.html").read_text()
    assert run_command("train", sites, options[0], "--resume") == 0


def test_a_classifier_must_beat_the_best_guess():
    always_first = Confusion(np.array([[[8, 0]], [[2, 0]]]))
    assert always_first.compute_chance_score() == pytest.approx(always_first.scores().weighted_f1)
    assert get_default_min_score(Confusion(np.ones((2, 1, 2), int))) == pytest.approx(0.6)


def test_resume_refuses_another_mode_other_sites_and_other_data(sites, tmp_path, capsys):
    assert run_command("train", sites) == 0
    run = RunFolder(tmp_path / "run")
    metrics = run.read_metrics()
    assert metrics["mode"] == "pooled"
    assert run_command("simulate", sites, "--resume") == 1
    assert "the run is not federated" in capsys.readouterr().err
    assert run_command("train", sites, "--resume", "--only=north") == 1
    assert "other sites than north, south" in capsys.readouterr().err

    moved = shutil.copytree(sites, tmp_path / "moved")
    assert run_command("train", moved, "--resume") == 0
    move_patient(moved / "north", "Patient1", "val")
    assert run_command("train", moved, "--resume") == 1
    output, error = capsys.readouterr()
    assert "overlay of north differ" in error and output.count("Test scores") == 1
    assert run.read_metrics() == metrics

    run.metrics_file.unlink()
    with pytest.raises(RunError, match="checkpoints are not federated"):
        run_directly(run.path, sites, JobSettings.parse(metrics["settings"], "metrics"))


def test_a_finished_statistics_run_is_not_resumed_as_another_job(sites, tmp_path, capsys):
    command = ["train", "fedcc_stats", f"--sites={sites}", f"--out={tmp_path / 'run'}"]
    assert main(command) == main([*command, "--resume"]) == 0
    assert main([*command, "--resume", "--set=classes=[Rare]"]) == run_command("train", sites, "--resume") == 1
    assert capsys.readouterr().err.count("statistics of another job") == 2


def swap_train_and_test(site):
    move_patient(site, "Patient1", "test")
    move_patient(site, "Patient10", "train")


@pytest.mark.parametrize(
    ("change", "round_"),
    [
        (swap_train_and_test, 1),
        (swap_train_and_test, 2),
        (lambda site: (site / "labels/test/Patient9_positive.txt").write_text("0 0.5 0.5 0.5 0.3\n"), 1),
        (lambda site: Image.radial_gradient("L").save(site / "images/val/Patient7_positive.png"), 1),
        (lambda site: write_site_file(site, overlay=[[0, 0, 1, 0.05]]), 1),
    ],
)
def test_data_that_changes_during_a_run_is_refused(sites, tmp_path, change, round_):
    def interrupt(site, task, request, message):
        if (site, task, request.round) == ("south", "train", round_):
            change(sites / "north")
            if change is not swap_train_and_test:  # these show when the run is resumed
                interrupted.append(True)
        elif interrupted:
            raise RunError("interrupted")
        return message

    interrupted = []
    with pytest.raises(RunError, match=r"interrupted|overlay of north differ"):
        run_directly(tmp_path / "run", sites, SETTINGS, tamper=interrupt)
    with pytest.raises(RunError, match="overlay of north differ"):
        run_directly(tmp_path / "run", sites, SETTINGS)


def test_a_model_is_not_scored_on_its_training_patients(sites, tmp_path, capsys):
    assert run_command("train", sites) == 0
    model = shutil.move(tmp_path / "run/model.safetensors", tmp_path / "copy.safetensors")
    for directory in tmp_path.glob("run*"):
        shutil.rmtree(directory)
    capsys.readouterr()

    # An unrelated site numbers its patients alike: its test patients have the ids of north's training patients.
    unrelated = write_patient_site(tmp_path / "unrelated", (1, 1, 3))
    assert main(["evaluate", str(model), str(unrelated), "--json", "--no-page"]) == 0
    figures, sha256 = json.loads(capsys.readouterr().out), hashlib.sha256(model.read_bytes()).hexdigest()
    assert figures["has_training_record"] and figures["model"]["sha256"] == sha256
    assert main(["train", "fedcc_evaluate", f"--sites={sites}", f"--model={model}", f"--out={tmp_path / 'a'}"]) == 0
    assert RunFolder(tmp_path / "a").read_metrics()["model"] == figures["model"]

    swap_train_and_test(sites / "north")
    for file in (sites / "north/images/test").glob("Patient1_*"):  # other frames of the same patient
        Image.open(file).rotate(1).save(file)
    renamed = shutil.copytree(sites / "north", tmp_path / "renamed")
    assert main(["evaluate", str(model), str(renamed), "--no-page"]) == 1
    assert main(["train", "fedcc_evaluate", f"--sites={sites}", f"--model={model}", f"--out={tmp_path / 'b'}"]) == 1
    assert capsys.readouterr().err.count("trained at north on 1 patients of the test split") == 2


@pytest.mark.parametrize(("command", "suffix"), [("train", ".jpg"), ("simulate", ".png"), ("poc", ".bmp")])
def test_frames_shared_between_sites_are_refused(sites, capsys, command, suffix):
    replaced = sites / "south/images/test/Patient9_background.png"
    replaced.unlink()
    Image.open(sites / "north/images/train/Patient1_background.png").save(replaced.with_suffix(suffix), quality=98)
    assert run_command(command, sites) == 1
    assert "in the train split of north" in capsys.readouterr().err


def test_an_interrupted_local_run_leaves_no_cached_frames(sites, monkeypatch):
    def interrupt(*_):
        assert list(sites.parent.glob("run.sites/north/features/*/*/*.safetensors"))
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "detect", interrupt)
    assert run_command("train", sites) == 130
    assert not list(sites.parent.glob("run.sites/*/features"))
