import pytest
from tiny import PROJECT

from fedcc.errors import FedccError
from fedcc.federation.job_folder import find_sites, read_job_settings
from fedcc.settings.job import JobSettings

FEDAVG = PROJECT / "jobs/fedcc_fedavg"


def test_the_demo_block_is_for_phantoms_alone_and_set_wins_over_it():
    settings = read_job_settings(FEDAVG, ["rounds=7", "classes=[CSP, LV]", "learning_rate=1e-4"])
    real, phantom = settings.for_data(False), settings.for_data(True)
    assert (real.blocks, real.image_size, real.rounds, real.classes) == (12, 544, 7, ("CSP", "LV"))
    assert (phantom.rounds, phantom.learning_rate) == (7, 1e-4)
    assert phantom.image_size < 544


def test_the_paper_job_is_section_3_3():
    paper = read_job_settings(PROJECT / "jobs/fedcc_paper").for_data(True)
    assert (paper.blocks, paper.image_size, paper.square, paper.rounds, paper.local_epochs) == (12, 544, True, 20, 4)
    assert (paper.schedule, paper.learning_rate, paper.weight_decay, paper.batch_size) == ("constant", 1e-4, 5e-4, 64)
    assert not paper.head_only(1)


def test_the_last_round_always_trains_the_adapters():
    assert [JobSettings(rounds=3, head_rounds=9).head_only(round_) for round_ in (1, 2, 3)] == [True, True, False]


@pytest.mark.parametrize(
    ("assignment", "reason"),
    [("round=3", "round: no such setting"), ("rounds=0", "rounds"), ("rounds", "KEY=VALUE"), ("classes=[a", "YAML")],
)
def test_mistakes_are_named(assignment, reason):
    with pytest.raises(FedccError, match=reason):
        read_job_settings(FEDAVG, [assignment])


def test_a_site_folder_is_never_skipped_unseen(tmp_path):
    (tmp_path / "verona").mkdir()
    with pytest.raises(FedccError, match=r"verona has no site\.yaml"):
        find_sites(tmp_path)


def test_every_job_setting_is_documented():
    page = (PROJECT / "docs/settings.md").read_text()
    assert [name for name in JobSettings.model_fields if f"`{name}`" not in page] == []
