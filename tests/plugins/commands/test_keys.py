"""The life of a key, through the commands."""

import json
import multiprocessing
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sealmark
from sealmark.core.errors import DriftError, KeyringError
from sealmark.core.profiles.composing import compose
from sealmark.registry.store import Store


@pytest.fixture(autouse=True)
def passphrase(monkeypatch):
    monkeypatch.setenv("SEALMARK_EXPORT_PASSPHRASE", "correct horse")


@pytest.fixture
def first(home, sealed):
    """The id of the key in a copy of the home, and one of its images as a.png."""
    shutil.copytree(home.path, "home")
    Path("a.png").write_bytes(sealed[0].png)
    return sealed[0].key_id


def states(cli, home="home"):
    return {key["key_id"]: key["state"] for key in cli("keys", "list", "--json", home=home).json}


def test_old_images_name_their_key_after_a_change_of_scheme_and_model(first, cli, fixed_keys):
    assert cli("keys", "rotate", "--scheme", "seal").status == 0
    (made,) = cli("generate", "a blue bag on gravel", "--seed", 1, "--json").json
    assert cli("keys", "rotate", "--model", "cifar10", "--scheme", "seal-beacon").status == 0
    assert list(states(cli).values()) == ["retired", "retired", "active"]
    result = cli("verify", "a.png", made["path"], "--json")
    assert result.status == 0
    assert [line["key_id"] for line in result.json] == [first, made["key_id"]]


def test_rotation_keeps_the_profile_except_as_asked(cli):
    cli("init", "--model", "mini", "--set", "generator.steps=9")
    cli("keys", "rotate", "--set", "generator.guidance=3")
    old, new = (
        loaded_key.stack.profile for loaded_key in reversed(sealmark.load().keys.load_all())
    )
    assert new == old.replace(generator=old.generator | {"guidance": 3.0})


def test_a_running_program_sees_a_revocation(first, cli):
    home = sealmark.load()
    assert home.verify("a.png").verdict == "authentic"
    assert cli("keys", "revoke", first[:3]).status == 2
    assert "No key is active" in cli("keys", "revoke", first[:8]).out
    decision = home.verify("a.png")
    assert (decision.verdict, decision.key_id, decision.ok) == ("revoked", first, False)
    with pytest.raises(KeyringError, match="keys rotate"):
        home.generate("a red bag on grass")
    assert "can't seal again" in cli("keys", "activate", first).err


def test_staging_and_imports_that_merge(first, cli, fixed_keys):
    cli("keys", "rotate", "--stage")
    _, second = states(cli)
    assert sealmark.load().keys.load_active().key_id == first
    cli("keys", "export", "early")
    assert cli("keys", "import", "early", home="verifier").status == 0
    assert states(cli, "verifier") == {first: "staged", second: "staged"}
    cli("keys", "activate", first)  # a host that seals follows each rotation
    assert Path(f"verifier/probes/{second}.json").exists()

    cli("keys", "activate", second, home="home")
    image = sealmark.load().generate("a red dress on grass", seed=1).png
    assert sealmark.load("verifier").verify(image).key_id == second
    cli("keys", "export", "late")
    cli("keys", "import", "late", home="verifier")
    cli("keys", "revoke", first)
    for export in ("late", "early"):
        cli("keys", "import", export)
        assert states(cli, "verifier") == {first: "revoked", second: "active"}

    cli("init", "--model", "mini", home="other")
    (own,) = states(cli, "other")
    cli("keys", "import", "late")
    assert states(cli, "other") == {own: "active", first: "retired", second: "staged"}


def test_an_import_brings_newly_declared_sizes(first, cli):
    cli("keys", "export", "early")
    (profile,) = Path("home/profiles").iterdir()
    profile.write_text(profile.read_text().replace('"160x128",', '"160x128", "192x128",'))
    cli("keys", "export", "late")
    for export in ("early", "late", "early"):
        assert cli("keys", "import", export, home="verifier").status == 0
    assert (192, 128) in sealmark.load("verifier").keys.load_all()[0].stack.generator.sizes


def test_an_export_is_encrypted_and_a_bad_one_changes_nothing(first, cli, monkeypatch):
    cli("audit", "enable")
    cli("keys", "export", "keys")
    data = Path("keys").read_bytes()
    assert (
        json.loads(Path("home/keyring.json").read_text())["keys"][0]["secret"].encode() not in data
    )
    assert first.encode() not in data
    assert "already exists" in cli("keys", "export", "keys").err
    Path("cut").write_bytes(data[:-40])
    for name in ("cut", "a.png"):
        assert "damaged, or is no key export" in cli("keys", "import", name, home="new").err
    with monkeypatch.context() as patch:
        patch.setenv("SEALMARK_EXPORT_PASSPHRASE", "wrong horse")
        assert "passphrase is wrong" in cli("keys", "import", "keys").err
        patch.delenv("SEALMARK_EXPORT_PASSPHRASE")
        assert "set SEALMARK_EXPORT_PASSPHRASE" in cli("keys", "import", "keys").err
    assert not Path("new").exists()
    cli("keys", "import", "keys")
    assert not Path("new/audit").exists()


def test_an_encrypted_keyring_stays_encrypted(first, cli, monkeypatch):
    monkeypatch.setenv("SEALMARK_NEW_PASSPHRASE", "caf\u00e9 au lait")
    assert cli("keys", "encrypt").status == 0
    monkeypatch.delenv("SEALMARK_EXPORT_PASSPHRASE")
    assert "set SEALMARK_PASSPHRASE" in cli("verify", "a.png").err
    with pytest.raises(KeyringError, match="passphrase is wrong"):
        sealmark.load(passphrase="wrong horse")
    monkeypatch.setenv("SEALMARK_PASSPHRASE", "cafe\u0301 au lait")
    assert cli("keys", "rotate").status == cli("verify", "a.png").status == 0
    assert "secret" not in Path("home/keyring.json").read_text()
    assert cli("keys", "decrypt").status == 0
    monkeypatch.delenv("SEALMARK_PASSPHRASE")
    assert list(states(cli).values()) == ["retired", "active"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_that_change_the_keyring_at_once_lose_nothing(first, builder):
    store, stack = Store("home", builder.catalog), builder.assemble(compose(builder, "mini"))

    def rotate():
        for _ in range(5):
            store.rotate(stack)

    jobs = [rotate, rotate, rotate, lambda: store.revoke(first)]
    processes = [multiprocessing.get_context("fork").Process(target=job) for job in jobs]
    for step in ("start", "join"):
        for process in processes:
            getattr(process, step)()
    found = [entry.state for entry in store.keyring().keys]
    assert found == ["revoked", *["retired"] * 14, "active"]


def test_a_second_home_verifies_offline_with_an_empty_model_cache(first, cli, process, tmp_path):
    assert cli("keys", "export", "bundle", "--with-models").status == 0
    with zipfile.ZipFile("bundle") as whole, zipfile.ZipFile("spoilt", "w") as spoilt:
        for name in whole.namelist():
            spoilt.writestr(name, whole.read(name)[:: -1 if name == "files/0" else 1])
    assert "damaged" in cli("keys", "import", "spoilt", home="second").err
    assert not list(Path("second").rglob("*.json"))

    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    assert process("keys", "import", "bundle", home="second", **offline).status == 0
    Path("second").rename("moved")
    result = process("verify", "a.png", "--json", home="moved", **offline)
    assert (result.status, result.json[0]["key_id"]) == (0, first)


@pytest.mark.parametrize("role", ["embedder", "inverter"])
def test_drift_is_an_error_not_a_verdict(first, cli, monkeypatch, role):
    """As if a library began to hand the model its colours in the other order."""
    stack = sealmark.load().keys.load_active().stack
    part = stack.embedder if role == "embedder" else stack.inverters[0].plugin
    method = "embed" if role == "embedder" else "encode"
    true = getattr(part, method)
    monkeypatch.setattr(part, method, lambda images: true([swapped(image) for image in images]))
    cli("keys", "rotate")  # the new key's own probe will see nothing wrong
    with pytest.raises(DriftError, match=f"the {role} of key {first[:8]} has drifted"):
        sealmark.load().verify("a.png")


@pytest.mark.parametrize(("role", "method"), [("hasher", "hash"), ("layout", "embed_tiles")])
def test_a_hasher_or_layout_that_has_changed_accuses_no_one(first, monkeypatch, role, method):
    part = getattr(sealmark.load().keys.load_active().stack, role)
    true = getattr(part, method)
    monkeypatch.setattr(part, method, lambda *given: true(*given)[::-1])
    with pytest.raises(DriftError, match=f"the {role} of key {first[:8]}"):
        sealmark.load().verify("a.png")


def swapped(image):
    return image.convert("RGB", (0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0))


def test_rounding_is_no_drift(first, monkeypatch):
    stack = sealmark.load().keys.load_active().stack
    for part, method in ((stack.embedder, "embed"), (stack.inverters[0].plugin, "encode")):
        true = getattr(part, method)
        monkeypatch.setattr(part, method, lambda images, f=true: f(images).astype(np.float16))
    assert sealmark.load().verify("a.png").verdict == "authentic"
