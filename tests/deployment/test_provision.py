import json
import subprocess

import pytest
import yaml
from deployment.harness import BIN
from deployment.projects import ADMIN, REPO, SITES, phantom_site, write_project, write_yaml

from fedcc.cli.main import main
from fedcc.settings.site import load_site_settings


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_project(tmp_path)


def provision(root, number=0):
    assert main(["provision", "--out", "kits"]) == 0
    return root / f"kits/fedcc/prod_{number:02}"


def read_json(file):
    return json.loads(file.read_text())


@pytest.mark.parametrize(("template", "phantom"), [("project.yml", False), ("poc.yml", True)])
def test_shipped_templates_give_kits_with_plain_nvflare(tmp_path, template, phantom):
    command = [BIN / "nvflare", "provision", "-p", REPO / "provisioning" / template, "-w", "kits"]
    subprocess.run(command, cwd=tmp_path, check=True)
    [kits] = tmp_path.glob("kits/*/prod_00")
    for site in ("chieti", "foggia", "verona"):
        local = kits / site / "local"
        assert load_site_settings(local).share.phantom is phantom
        [scope] = read_json(local / "privacy.json")["scopes"]
        assert scope["task_result_filters"] == [{"path": "fedcc.flare.filter.ReplyFilter"}]
        for rights in read_json(local / "authorization.json")["permissions"].values():
            assert rights["byoc"] == rights["shell_commands"] == "none"
        resources = read_json(local / "resources.json")
        assert resources["class_allow_list"] == ["fedcc.flare.executor.SiteExecutor", "fedcc.flare.filter.ReplyFilter"]
        assert resources["allow_log_streaming"] is False and "streamer" not in str(resources["components"])
        assert read_json(kits / site / "startup/fed_client.json")["client"]["connection_security"] == "mtls"
        assert (kits / site / "fedcc.service").exists()
    [server] = kits.glob("*/startup/fed_server.json")
    assert "/tmp" not in (server.parent.parent / "local/resources.json.default").read_text()
    jobs = {job.parent.name for job in (kits / ADMIN).glob("transfer/*/meta.json")}
    assert jobs == {job.parent.name for job in REPO.glob("jobs/*/meta.json")}
    assert not list((kits / ADMIN).rglob("custom"))


def test_a_new_hospital_leaves_earlier_kits_valid(tmp_path, project):
    before = provision(tmp_path)
    values = yaml.safe_load(project.read_text())
    values["participants"].append({"name": "padova", "type": "client", "org": "padova"})
    write_yaml(project, values)
    phantom_site(tmp_path / "site_configs/padova")
    after = provision(tmp_path, 1)

    for name in ("localhost", *SITES):
        for file in filter(lambda path: path.is_file(), (before / name).rglob("*")):
            assert file.read_bytes() == (after / file.relative_to(before)).read_bytes()
    assert (after / "padova/startup/rootCA.pem").read_bytes() == (before / "localhost/startup/rootCA.pem").read_bytes()
    meta = read_json(after / ADMIN / "transfer/fedcc_fedavg/meta.json")
    assert meta["deploy_map"]["site"] == meta["mandatory_clients"] == [*SITES, "padova"] and meta["min_clients"] == 3


def test_a_sites_own_policy_file_wins(tmp_path, project):
    own = {"format_version": "1.0", "permissions": {"project_admin": {"submit_job": "none"}}}
    (tmp_path / "site_configs/chieti/authorization.json").write_text(json.dumps(own))
    kits = provision(tmp_path)
    assert read_json(kits / "chieti/local/authorization.json") == own
    assert read_json(kits / "foggia/local/authorization.json") != own


def test_relative_paths_still_work_in_the_kit(tmp_path, project):
    site = tmp_path / "site_configs/chieti"
    (site / "export").mkdir()
    (site / "split.json").write_text("split")
    (tmp_path / "weights.safetensors").write_text("weights")
    values = {"data": "export", "overlay": [], "backbone_weights": "../../weights.safetensors"}
    write_yaml(site / "site.yaml", values | {"patient_csv": "/srv/at/the/site.csv"})
    kit = (provision(tmp_path) / "chieti").rename(tmp_path / "moved")

    settings = load_site_settings(kit / "local")
    assert settings.data == site / "export" and str(settings.patient_csv) == "/srv/at/the/site.csv"
    assert settings.backbone_weights.parent == settings.split_file.parent == kit / "local"
    assert settings.backbone_weights.read_text() == "weights"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("site_configs/chieti/site.yaml", "{data: export, overlay: []}", "give the absolute path"),
        ("site_configs/chieti/site.yaml", None, "names the site chieti, but"),
        ("site_configs/chieti/privacy.json", "{", "privacy.json: not valid JSON"),
        ("provisioning/project.yml", None, "project.yml is missing"),
        ("provisioning/project.yml", "name: x", "API version"),
        ("provisioning/project.yml", "{api_version: 3, name: x, participants: []}", "would have no policy"),
    ],
)
def test_mistakes_are_named_and_write_nothing(tmp_path, project, capsys, file, content, message):
    if content is None:
        (tmp_path / file).unlink()
    else:
        (tmp_path / file).write_text(content)
    assert main(["provision", "--out", "kits"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "kits").exists()
