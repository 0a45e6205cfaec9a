"""Restores, lost files and mistakes, on real images."""

import json
import os
import shutil
import tempfile
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from certificates import issue
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

import sealmark
from sealmark import SealmarkError
from sealmark.core.verdict import Decision
from sealmark.registry import backup, vault
from sealmark.registry.audit import merkle
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.receipts import check_receipt
from sealmark.registry.store import Store

PROMPT = "a red dress on grass"
PASSPHRASE = "correct horse"


@pytest.fixture
def key(home, sealed, cli, monkeypatch):
    """The id of the key in an audited copy of the home, and one of its images as a.png."""
    monkeypatch.setenv("SEALMARK_EXPORT_PASSPHRASE", PASSPHRASE)
    shutil.copytree(home.path, "home")
    Path("a.png").write_bytes(sealed[0].png)
    assert cli("audit", "enable").status == cli("verify", "a.png").status == 0
    return sealed[0].key_id


def verdict(cli, **options):
    result = cli("verify", "a.png", "--json", **options)
    return result.json[0].get("verdict") if result.json else result.err


def events(cli, kind):
    return [e["event"] for e in cli("audit", "list", "--kind", kind, "--json").json]


@pytest.mark.parametrize("witness", ["history", "state folder", "log"])
def test_a_revocation_outlasts_an_older_keyring(key, cli, witness):
    before = Path("home/keyring.json").read_bytes()
    cli("keys", "revoke", key)
    Path("home/keyring.json").write_bytes(before)
    if witness != "history":
        shutil.rmtree("home/history")
    if witness != "log":
        shutil.rmtree("home/audit")
    for path in Path(os.environ["XDG_STATE_HOME"]).glob("*/*/*"):
        if not (witness == "state folder" and path.name.startswith("revoked")):
            path.unlink()
    assert verdict(cli) == cli("keys", "list", "--json").json[0]["state"] == "revoked"
    assert "no key in" in cli("generate", PROMPT).err


def test_a_key_that_an_older_keyring_lacks_is_missed(key, cli, plain):
    before = Path("home/keyring.json").read_bytes()
    newer = cli("keys", "rotate").out.split()[2]
    Path("home/keyring.json").write_bytes(before)
    plain[0].save("plain.png")
    assert verdict(cli) == "authentic"
    assert f"keys revoke {newer}" in cli("verify", "plain.png", "--effort", "quick").err
    assert "no key in" in cli("generate", PROMPT).err  # the retired one stays so
    assert cli("keys", "revoke", newer).status == 0
    assert cli("verify", "plain.png", "--effort", "quick").status == 1


@pytest.mark.parametrize("place", ["home", "elsewhere"])
def test_a_whole_home_from_an_old_copy_stops_until_the_loss_is_admitted(key, cli, place):
    shutil.copytree("home", "copy")
    cli("verify", "a.png", "--receipts", "receipts")
    shutil.rmtree("home")
    shutil.copytree("copy", place)
    assert "audit resume" in verdict(cli, home=place)
    assert "rolled back" in cli("audit", "verify").out
    Path(place, "audit/checkpoint").unlink()
    assert "doesn't continue" in cli("audit", "enable").err
    assert "from 2 entries, where 3" in cli("audit", "resume", "--reason", "disk died").out
    assert verdict(cli) == "authentic"
    assert "nothing was lost" in cli("audit", "resume", "--reason", "again").err
    for status, more in ((0, []), (1, ["--receipts", "receipts"])):
        result = cli("audit", "verify", *more)
        assert result.status == status
    assert '2 entries left of 3 signed ("disk died")' in cli("audit", "verify").out


def test_with_no_checkpoint_left_enable_does_not_vouch_for_a_database(key, cli):
    shutil.rmtree(os.environ["XDG_STATE_HOME"])
    Path("home/audit/checkpoint").unlink()
    Path("home/audit/settings.json").unlink()
    assert "no checkpoint is left" in cli("audit", "enable").err
    assert "an unknown number" in cli("audit", "resume", "--reason", "unsure").out


@pytest.mark.parametrize("lost", ["settings.json checkpoint", "log.sqlite", "signing-key", "*"])
def test_no_loss_turns_the_log_off_and_resume_goes_on_after_any(key, cli, lost):
    running = sealmark.load()
    running.verify("a.png")
    for pattern in lost.split():
        for path in Path("home/audit").glob(pattern):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for home in (running, sealmark.load()):
        with pytest.raises(SealmarkError):
            home.verify("a.png")
    repair = ["enable"] if "settings" in lost else ["resume", "--reason", "lost"]
    assert cli("audit", *repair).status == 0
    assert running.verify("a.png").receipt
    assert cli("audit", "verify").status == 0
    assert events(cli, "key") == ["active"]


def test_only_disable_turns_it_off_and_its_old_receipt_does_not_again(key, cli):
    running = sealmark.load()
    assert cli("audit", "disable", "--reason", "migration").status == 0
    assert running.verify("a.png").receipt is None
    marker = Path("home/audit/disabled").read_bytes()
    assert cli("audit", "enable").status == 0
    Path("home/audit/disabled").write_bytes(marker)
    assert running.verify("a.png").receipt
    assert events(cli, "log") == ["disabled", "enabled"]
    assert 'turned off ("migration")' in cli("audit", "verify").out


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 100)])
@pytest.mark.parametrize("repair", [["keys", "import", "keys"], ["restore", "backup"]])
def test_a_lost_keyring_is_no_new_home_and_comes_back(key, cli, damage, repair):
    cli(*(["keys", "export"] if "keys" in repair else ["backup"]), repair[-1])
    damage(Path("home/keyring.json"))
    assert cli("init", "--model", "mini").status == 2
    assert "sealmark restore" in verdict(cli)
    assert cli(*repair).status == 0
    assert verdict(cli) == "authentic"


def test_a_backup_brings_a_whole_home_to_a_new_machine(home, url, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("SEALMARK_PASSPHRASE", PASSPHRASE)
    shutil.copytree(home.path, "home")
    for command in (
        ["audit", "enable", *filter(None, [url])],
        ["keys", "encrypt"],
        ["c2pa", "enable", *issue(".")],
        ["tokens", "add", "desk"],
        ["provider", "Acme"],
        ["backup", "backup"],
        ["generate", PROMPT, "--seed", 1, "--owner", "a customer", "-o", "out"],
        ["verify", "out", "--receipts", "receipts"],
        ["backup", "backup"],
    ):
        assert cli(*command).status == 0, command
    assert b"customer" not in Path("backup").read_bytes()
    (image,), index = (
        Path("out").iterdir(),
        cli("audit", "list", "--verdict", "authentic", "--json").json[0]["index"],
    )
    if url:
        with closing(AuditLog.open(Path("home"))) as log:
            log.database.run(
                lambda link: link.exec_driver_sql(
                    "DROP SCHEMA public CASCADE; CREATE SCHEMA public"
                )
            )

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "new state"))
    assert "goes on from the backup's" in cli("restore", "backup", home="new").out
    assert "Put back 0 files" in cli("restore", "backup").out
    assert events(cli, "log") == ["restored"]
    assert "secret" not in Path("new/keyring.json").read_text()
    assert "desk" in cli("tokens", "list").out
    assert cli("provider").out == "Acme\n"
    assert cli("verify", image, "--json").json[0]["record"]["owner"] == "a customer"
    assert cli("audit", "replay", index, image).status == 0
    assert cli("audit", "verify", "--receipts", "receipts").status == 0
    assert sealmark.load().generate(PROMPT, seed=2).manifest


def test_a_restore_undoes_nothing_newer_and_a_backup_replaces_only_its_own(key, cli):
    cli("tokens", "add", "desk")
    cli("backup", "backup")
    cli("tokens", "revoke", "desk")
    cli("keys", "revoke", key)
    cli("keys", "rotate")
    size = len(cli("audit", "list", "--json").json)
    assert "Put back 0 files" in cli("restore", "backup").out
    assert f"all its {size} entries" in cli("restore", "backup").out
    assert (verdict(cli), cli("tokens", "list").out) == ("revoked", "")
    Path("home/audit/log.sqlite").unlink()
    assert "audit resume" in cli("restore", "backup").err
    cli("init", "--model", "mini", home="other")
    for name, reason in (("backup", "keys that this home lacks"), ("a.png", "no earlier backup")):
        before = Path(name).read_bytes()
        assert reason in cli("backup", name).err
        assert Path(name).read_bytes() == before


def test_a_backup_is_not_replaced_by_a_fork_nor_a_working_log_by_a_scratch_one(
    key, cli, monkeypatch
):
    for name in ("older", "newer"):
        cli("backup", name)
    assert "whole where it is" in cli("restore", "older", "--database", "sqlite:///scratch").err
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("new machine").absolute()))
    cli("restore", "older", home="new")
    assert "log entries that this home lacks" in cli("backup", "newer").err
    assert "have forked" in cli("restore", "newer").err


def test_a_revocation_outlasts_a_backup_from_before_it_with_no_log(home, sealed, cli, monkeypatch):
    monkeypatch.setenv("SEALMARK_EXPORT_PASSPHRASE", PASSPHRASE)
    shutil.copytree(home.path, "home")
    cli("backup", "backup")
    cli("keys", "revoke", sealed[0].key_id)
    cli("restore", "backup", home="elsewhere")
    assert sealmark.load().verify(sealed[0].png).verdict == "revoked"


def test_restore_mends_what_is_spoilt_without_being_cut(key, cli):
    cli("backup", "backup")
    newer = cli("keys", "rotate", "--stage").out.split()[2]
    Path(f"home/profiles/{newer}.toml").unlink()
    profile, signing_key = Path(f"home/profiles/{key}.toml"), Path("home/audit/signing-key")
    profile.write_text(profile.read_text().replace("words = 3", "words = 2"))
    signing_key.write_bytes(bytes(signing_key.stat().st_size))
    assert "Put back 3 files" in cli("restore", "backup").out
    assert verdict(cli) == "authentic"


def test_lost_settings_never_lead_away_from_a_database_elsewhere(home, cli):
    shutil.copytree(home.path, "home")
    cli("audit", "enable", "sqlite:///elsewhere.db")
    Path("home/audit/settings.json").unlink()
    for command in (["list"], ["enable"], ["resume", "--reason", "lost"]):
        assert "URL" in cli("audit", *command).err
    assert cli("audit", "enable", "sqlite:///elsewhere.db").status == 0


def test_an_import_says_what_it_leaves_out_and_is_safe_by_default(key, cli):
    cli("keys", "export", "keys")
    said = cli("keys", "import", "keys", home="second").out
    assert "The audit log is off here" in said
    assert "C2PA" in said
    assert "secret" not in Path("second/keyring.json").read_text()
    assert cli("keys", "list", "--json").json[0]["state"] == "staged"
    assert verdict(cli) == "authentic"
    cli("keys", "import", "keys", "--plain", home="third")
    assert json.loads(Path("third/keyring.json").read_text())["keys"][0]["id"] == key


def test_a_host_that_shares_the_log_follows_a_revocation(home, sealed, url, cli, monkeypatch):
    monkeypatch.setenv("SEALMARK_PASSPHRASE", PASSPHRASE)
    shutil.copytree(home.path, "home")
    cli("audit", "enable", url or "sqlite:///shared.db")
    cli("backup", "backup")
    with mock.patch.dict(os.environ, XDG_STATE_HOME=str(Path("other state").absolute())):
        assert cli("restore", "backup", home="second").status == 0
        second = sealmark.load()
        assert second.verify(sealed[0].png).verdict == "authentic"
    cli("keys", "revoke", sealed[0].key_id, home="home")
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("other state").absolute()))
    assert cli("keys", "list", "--json", home="second").json[0]["state"] == "revoked"
    assert second.verify(sealed[0].png).verdict == "revoked"


def test_a_running_program_follows_a_profile_and_a_replaced_database(key, cli):
    running, database = sealmark.load(), Path("home/audit/log.sqlite")
    assert running.verify("a.png").verdict == "authentic"
    shutil.copy(database, "copy")
    Path("copy").replace(database)
    (profile,) = Path("home/profiles").iterdir()
    profile.write_text(profile.read_text().replace("region = ", "region = 1e-9 # "))
    assert running.verify("a.png").verdict == "tampered"
    assert cli("audit", "list", "--json").json[-1]["verdict"] == "tampered"


def test_the_log_catches_up_with_every_state_that_it_missed(key, cli):
    Path("home/audit/log.sqlite").rename("aside")
    cli("keys", "rotate", "--stage")
    second = cli("keys", "list", "--json").json[1]["key_id"]
    for command in (["activate", second], ["revoke", key], ["revoke", second]):
        assert "the keyring was changed" in cli("keys", *command).err
    Path("aside").rename("home/audit/log.sqlite")
    assert verdict(cli) == "revoked"
    assert events(cli, "key") == ["active", "staged", "retired", "active", "revoked", "revoked"]


class Mishaps(RuleBasedStateMachine):
    """An operator who works on, and mishandles the home's files. Any step may give an error."""

    def __init__(self, source, first, tally):
        super().__init__()
        self.folder, self.tally = Path(tempfile.mkdtemp(dir=".")).absolute(), tally
        os.environ["XDG_STATE_HOME"] = str(self.folder / "state")
        self.home = shutil.copytree(source.path, self.folder / "home")
        self.stack, self.store = (
            source.keys.load_active().stack,
            Store(self.home, source.builder.catalog),
        )
        with closing(AuditLog.enable(self.home)) as log:
            self.key = log.public_key
        self.running, self.images, self.revoked = self.store.open(), [first], set()
        self.last, self.copies = None, []
        self.verify(0, False)
        self.copy_the_home()
        self.back_up()

    def files(self, root):
        return sorted(
            p.relative_to(root) for p in root.rglob("*") if p.is_file() and "lock" not in p.name
        )

    def pick(self, things, number):
        return things[number % len(things)]

    @rule(anew=st.booleans())
    def seal(self, anew):
        with suppress(SealmarkError):
            home = self.store.open() if anew else self.running
            self.images.append(made := home.generate(PROMPT, seed=len(self.images), steps=8))
            assert made.key_id not in self.revoked
            self.tally["sealed"] += 1

    @rule(number=st.integers(0, 9), anew=st.booleans())
    def verify(self, number, anew):
        image, decision = self.pick(self.images, number), None
        with suppress(SealmarkError):
            (decision,) = (self.store.open() if anew else self.running).verify_many(
                [image.png], effort="quick"
            )
        if not isinstance(decision, Decision):
            self.tally["refused"] += 1
            return
        self.tally[decision.verdict] += 1
        assert image.key_id not in self.revoked or decision.verdict in ("revoked", "unmarked")
        assert decision.receipt
        head = check_receipt(decision.receipt, self.key).checkpoint
        if last := self.last:
            assert head.size > last.size
            with closing(AuditLog.open(self.home)) as log:
                proof = log.consistency_proof(last.size, head.size)
            assert merkle.proves_consistency(last.size, head.size, last.root, head.root, proof)
        self.last = head

    @rule()
    def rotate(self):
        with suppress(SealmarkError):
            self.store.rotate(self.stack)

    @rule(number=st.integers(0, 9))
    def revoke(self, number):
        key_id = self.pick(self.images, number).key_id
        try:
            self.store.revoke(key_id)
        except SealmarkError as error:
            if "the keyring was changed" not in str(error):
                return
        self.revoked.add(key_id)

    @rule()
    def copy_the_home(self):
        self.copies.append(shutil.copytree(self.home, self.folder / f"copy {len(self.copies)}"))

    @rule()
    def back_up(self):
        with suppress(SealmarkError):
            backup.back_up(self.store, self.folder / "backup", PASSPHRASE)

    @rule()
    def restore(self):
        with suppress(SealmarkError):
            backup.restore(self.store, self.folder / "backup", lambda: PASSPHRASE, None)
        self.verify(0, True)

    @precondition(lambda self: self.files(self.home))
    @rule(number=st.integers(0, 99), share=st.sampled_from([None, 0, 0.5]), anew=st.booleans())
    def delete_or_truncate_a_file(self, number, share, anew):
        path = self.home / self.pick(self.files(self.home), number)
        path.unlink() if share is None else os.truncate(path, int(share * path.stat().st_size))
        self.verify(number, anew)

    @rule(which=st.integers(0, 9), number=st.integers(0, 99), anew=st.booleans())
    def copy_back_a_file(self, which, number, anew):
        copy = self.pick(self.copies, which)
        name = self.pick(self.files(copy), number)
        (self.home / name).parent.mkdir(exist_ok=True)
        shutil.copy(copy / name, self.home / name)
        self.verify(number, anew)

    @rule(which=st.integers(0, 9), anew=st.booleans())
    def copy_back_the_whole_home(self, which, anew):
        shutil.rmtree(self.home)
        shutil.copytree(self.pick(self.copies, which), self.home)
        self.verify(0, anew)


def test_no_mishap_undoes_a_revocation_or_hides_a_gap_or_a_fork(
    home, sealed, fixed_keys, monkeypatch
):
    """SEALMARK_MISHAPS asks for more sequences."""
    fast = partial(vault._cipher.__wrapped__, log2_n=4)  # scrypt would take most of the time
    monkeypatch.setattr(vault, "_cipher", lambda passphrase, salt, _: fast(passphrase, salt))
    tally, count = Counter(), int(os.environ.get("SEALMARK_MISHAPS", 15))
    limits = settings(max_examples=count, stateful_step_count=20)
    run_state_machine_as_test(lambda: Mishaps(home, sealed[0], tally), settings=limits)
    print(dict(tally))  # noqa: T201
    assert all(tally[outcome] for outcome in ("sealed", "authentic", "revoked", "refused"))
