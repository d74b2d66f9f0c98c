"""What preflight and `fedcc submit` say when they cannot go on. A ready site is tested with the federation."""

import json
import socket
import ssl
from contextlib import suppress
from datetime import datetime, timedelta
from importlib.metadata import version
from threading import Thread

import pytest
import yaml
from deployment.projects import ADMIN, phantom_site, write_project, write_yaml

from fedcc.cli.main import main
from fedcc.errors import FedccError
from fedcc.flare.deploy import kit as kit_module
from fedcc.flare.deploy.kit import Kit

PREFLIGHT = "fedcc.flare.deploy.preflight"


@pytest.fixture
def port(tmp_path, monkeypatch):
    """The server's port, held by the test and not listening."""
    monkeypatch.chdir(tmp_path)
    project = write_project(tmp_path)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        values = yaml.safe_load(project.read_text())
        values["participants"][0]["fed_learn_port"] = held.getsockname()[1]
        write_yaml(project, values)
        yield held


@pytest.fixture
def kits(tmp_path, port):
    assert main(["provision", "--out", "kits"]) == 0
    return tmp_path / "kits/fedcc/prod_00"


def test_preflight_names_every_fault(kits, capsys):
    file = kits / "chieti/local/site.yaml"
    write_yaml(file, yaml.safe_load(file.read_text()) | {"backbone_weights": "absent.safetensors"})
    assert main(["preflight", str(kits / "chieti")]) == 1
    out, error = capsys.readouterr()
    assert "see data, weights, server above" in error
    assert "names the phantom" in out and "absent.safetensors" in out and "cannot reach the server at localhost" in out


@pytest.mark.parametrize(("days", "message"), [(400, "expired on"), (-1, "correct this machine's clock")])
def test_certificate_out_of_its_time(kits, monkeypatch, days, message):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=days)

    monkeypatch.setattr(kit_module, "datetime", Later)
    with pytest.raises(FedccError, match=message):
        Kit.of_site(kits / "chieti").valid_until()


def serve_one_handshake(listener, startup):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(startup / "server.crt", startup / "server.key")

    def serve():
        with suppress(OSError):
            context.wrap_socket(listener.accept()[0], server_side=True).close()

    listener.listen()
    Thread(target=serve, daemon=True).start()


def test_server_of_another_provisioning(tmp_path, kits, port):
    assert main(["provision", "--out", "other"]) == 0
    serve_one_handshake(port, tmp_path / "other/fedcc/prod_00/localhost/startup")
    with pytest.raises(FedccError, match="kits of the same provisioning"):
        Kit.of_site(kits / "chieti").verify_server()


@pytest.mark.parametrize("key", ["identity", "auth_identity"])
def test_server_with_another_identity_than_the_kit_names(kits, port, key):
    file = kits / "chieti/startup/fed_client.json"
    values = json.loads(file.read_text())
    values["servers"][0][key] = "other.example"
    file.write_text(json.dumps(values))
    serve_one_handshake(port, kits / "localhost/startup")
    with pytest.raises(FedccError, match=r"is 'localhost', but the kit expects the identity 'other\.example'"):
        Kit.of_site(kits / "chieti").verify_server()


@pytest.fixture
def site(tmp_path):
    phantom_site(tmp_path / "site")
    return str(tmp_path / "site")


@pytest.mark.parametrize(
    ("target", "replacement", "message"),
    [
        ("platform.python_version", lambda: "3.15.1", "Python is 3.15.1"),
        (f"{PREFLIGHT}.version", lambda name: "2.8.3" if name == "nvflare" else version(name), "nvflare is 2.8.3"),
        (f"{PREFLIGHT}.version", lambda name: "2.16.0" if name == "torch" else version(name), "torch is 2.16.0"),
    ],
)
def test_preflight_fails_on_an_unsupported_version(site, monkeypatch, capsys, target, replacement, message):
    monkeypatch.setattr(target, replacement)
    assert main(["preflight", site, "--set", "blocks=1"]) == 1
    assert f"FAILED  software    {message}" in capsys.readouterr().out


def test_preflight_fails_when_a_library_breaks_the_training_step(site, monkeypatch, capsys):
    arguments = ["preflight", site, "--set", "blocks=1"]
    assert main(arguments) == 0
    monkeypatch.delattr("torch.optim.AdamW")
    assert main(arguments) == 1
    assert "FAILED  training    AttributeError" in capsys.readouterr().out


def test_preflight_applies_the_policy_to_the_named_job(site, capsys):
    assert main(["preflight", site, "--job", "fedcc_paper", "--set", "adaptation=full"]) == 1
    assert "`share.tensors` in site.yaml lacks them" in capsys.readouterr().out


@pytest.mark.parametrize(("kit", "message"), [(ADMIN, "cannot reach the server"), ("chieti", "is no admin's kit")])
def test_submit_fails_without_a_server(kits, capsys, kit, message):
    assert main(["submit", "jobs/fedcc_fedavg", "--kit", str(kits / kit), "--wait", "0.01"]) == 1
    assert message in capsys.readouterr().err
