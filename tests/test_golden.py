"""What users stored must open in every later version. Never regenerate tests/golden."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import sealmark
from sealmark.core.profiles.profile import Profile
from sealmark.plugins.commands.serve.tokens import Tokens
from sealmark.plugins.integrations.c2pa.settings import Settings

HOMES = sorted(path.parent for path in Path(__file__).parent.glob("golden/*/images.json"))
ACCELERATED = torch.cuda.is_available() or torch.backends.mps.is_available()
gpu = [pytest.mark.gpu, pytest.mark.skipif(not ACCELERATED, reason="no GPU")]


@pytest.mark.parametrize("device", [None, pytest.param("cpu", marks=gpu)])
@pytest.mark.parametrize("folder", HOMES, ids=lambda path: path.name)
def test_a_frozen_home_verifies_its_images(folder, device, tmp_path):
    """They were sealed on a CPU. Where there is a GPU, both devices must read them."""
    home = sealmark.load(shutil.copytree(folder, tmp_path / "copy"), device=device)
    for name, expected in json.loads((folder / "images.json").read_text()).items():
        decision = home.verify(folder / name)
        assert {field: getattr(decision, field) for field in expected} == expected


def test_every_scheme_and_hasher_has_a_frozen_image(builder):
    profiles = [
        Profile.read(folder / f"profiles/{image['key_id']}.toml")
        for folder in HOMES
        for image in json.loads((folder / "images.json").read_text()).values()
    ]
    registered = builder.catalog.registrations
    assert {profile.scheme for profile in profiles} == registered["scheme"].keys()
    assert {profile.hasher["name"] for profile in profiles} == registered["hasher"].keys()


@pytest.fixture
def audited(tmp_path, monkeypatch):
    """A home with an encrypted keyring, probes and a log, and the files that it gave out."""
    monkeypatch.setenv("SEALMARK_PASSPHRASE", "golden sample")
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "golden/v1-audit", tmp_path / "copy"))
    monkeypatch.setenv("SEALMARK_HOME", "home")


def test_a_frozen_log_opens_checks_replays_and_grows(audited, cli):
    key, kept = ["--public-key", "public-key.txt"], ["--checkpoint", "checkpoint.txt"]
    for command in (
        ["audit", "verify", *key, *kept],
        ["audit", "verify", "--export", "log.jsonl", *key, *kept],
        ["audit", "check-receipt", "image.tlog-proof", *key, "--image", "image.png"],
        ["audit", "replay", 1, "image.png"],
        ["verify", "image.png"],
        ["audit", "enable", "--signing-key", "signing-key.json"],
        ["audit", "verify", *kept],
    ):
        result = cli(*command)
        assert result.status == 0, (command, result.out, result.err)
    assert [e["verdict"] for e in cli("audit", "list", "--kind", "decision", "--json").json] == [
        "authentic"
    ] * 2


def test_a_frozen_entry_with_stages_replays(tmp_path, cli):
    home = shutil.copytree(Path(__file__).parent / "golden/v2-mini", tmp_path / "home")
    assert cli("audit", "list", "--json").json[1]["stages"] == ["reader", "embedder"]
    assert cli("audit", "replay", 1, home / "image.png").status == 0


def test_a_frozen_key_export_imports(audited, cli):
    assert cli("keys", "import", "keys.sealmark", home="second").status == 0
    assert cli("verify", "image.png", "--json").json[0]["verdict"] == "authentic"


def test_frozen_tokens_and_content_credentials(tmp_path):
    golden = Path(__file__).parent / "golden"
    home = shutil.copytree(golden / "v1-hashers", tmp_path / "copy")
    shutil.copytree(golden / "v1-service", home, dirs_exist_ok=True)
    token = Tokens(home).find((home / "token.txt").read_text().strip())
    assert (token.name, token.details) == ("golden", True)
    assert Settings.read(home).signer.key == Path("key.pem")
    line = sealmark.load(home).verify(home / "signed.png").as_json()
    assert (line["verdict"], line["c2pa"]["state"]) == ("authentic", "trusted")


@pytest.mark.parametrize("restored", [False, True], ids=["home", "backup"])
def test_frozen_records_open_in_their_home_and_from_its_backup(restored, cli, monkeypatch):
    golden = Path(__file__).parent / "golden/v1-records"
    if restored:
        monkeypatch.setenv("SEALMARK_EXPORT_PASSPHRASE", "golden sample")
        assert cli("restore", golden / "home.sealmark").status == 0
    else:
        shutil.copytree(golden / "home", "home")
    assert cli("verify", golden / "image.png", "--json").json[0]["record"] == {
        "sealed_at": "2027-01-02T13:30:23.398Z",
        "owner": "golden owner",
        "model": "mini",
        "kind": "created",
        "identical": True,
    }
    assert cli("provider").out == "Golden Images\n"
    kinds = [entry["kind"] for entry in cli("audit", "list", "--json").json]
    assert kinds[:8] == ["key", "seal", "key", "key", "decision", "key", "key", "replay"]
    assert cli("audit", "verify").status == 0


def test_a_frozen_state_folder_catches_a_log_that_is_gone(cli, monkeypatch):
    shutil.copytree(Path(__file__).parent / "golden/v1-records", ".", dirs_exist_ok=True)
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("state").absolute()))
    shutil.rmtree("home/audit")
    refusal = cli("verify", "image.png")
    assert (refusal.status, "audit" in refusal.err) == (2, True)
