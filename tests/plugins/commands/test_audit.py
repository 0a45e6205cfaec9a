"""The audited workflow, on real decisions."""

import csv
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

import sealmark
from sealmark.registry.audit.errors import AuditError


@pytest.fixture
def audited(home, sealed, plain, cli):
    """A copy of the home with the log on. Entry 0 is its key; then come three decisions."""
    shutil.copytree(home.path, "home")
    Path("a.png").write_bytes(sealed[0].png)
    Path("b.png").write_bytes(sealed[1].png)
    plain[0].save("plain.png")
    assert cli("audit", "enable").status == 0
    labels = "--actor", "desk 4", "--case", "=1+1;@x é"
    assert cli("verify", "a.png", "b.png", "--receipts", "receipts", *labels).status == 0
    assert cli("verify", "plain.png", "--effort", "quick", "--fpr", "1e-4").status == 1
    return cli("audit", "public-key").out.strip()


def test_an_entry_holds_the_decision_and_nothing_that_helps_a_forger(audited, cli, sealed):
    key, first, _, last = cli("audit", "list", "--json").json
    assert (key["kind"], key["event"], key["key_id"]) == ("key", "active", sealed[0].key_id)
    assert set(first) == {
        *("index", "version", "kind", "time", "software", "sha256", "verdict", "findings"),
        *("key_id", "keys", "fpr", "effort", "stages", "skipped", "actor", "case"),
    }
    assert (first["verdict"], first["actor"], first["fpr"]) == ("authentic", "desk 4", "1e-06")
    assert set(first["keys"][0]["thresholds"]) == {"accept", "reject"}
    assert (last["verdict"], last["key_id"], last["effort"]) == ("unmarked", None, "quick")


def test_list_filters_the_log_and_an_export_alike(audited, cli, sealed):
    cli("audit", "export", "log.jsonl")

    def found(*filters):
        lines = cli("audit", "list", "--json", *filters, home="home").json
        export = "--export", "log.jsonl", "--public-key", audited
        assert cli("audit", "list", "--json", *filters, *export, home="nowhere").json == lines
        return [entry["index"] for entry in lines]

    today = cli("audit", "list", "--json", home="home").json[-1]["time"][:10]
    assert found("--image", "b.png") == [2]
    assert found("--verdict", "unmarked") == [3]
    assert found("--key", sealed[0].key_id[:8]) == [0, 1, 2]
    assert found("--actor", "desk 4", "--case", "=1+1;@x é") == [1, 2]
    assert found("--actor", "' OR 1=1 --") == found("--key", "%") == []
    assert found("--since", "2001-01-01", "--until", today) == [0, 1, 2, 3]
    assert found("--since", datetime.now(UTC).isoformat()) == found("--until", "2001-01-01") == []
    assert "ISO 8601" in cli("audit", "list", "--since", "01/02/2027").err


def test_a_receipt_checks_with_no_home_database_or_model(audited, cli):
    shutil.rmtree("home")
    receipt = Path("receipts/a.tlog-proof")
    receipt.write_bytes(receipt.read_bytes().replace(b"\n", b"\r\n"))
    arguments = ["audit", "check-receipt", str(receipt), "--public-key", audited]
    result = cli(*arguments)
    assert result.status == 0
    for text in ("authentic", "1e-06", "normal", "desk 4", "No image was compared"):
        assert text in result.out
    assert cli(*arguments, "--image", "b.png").status == 1
    code = (
        "import sys; from sealmark.core.cli.shell import main\n"
        f"assert main({[*arguments, '--image', 'a.png']}) == 0\n"
        "assert not {'sqlalchemy', 'torch'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert not Path("home").exists()


def test_csv_cells_cannot_run_as_formulas(audited, cli):
    assert cli("audit", "export", "log.csv").status == 0
    with Path("log.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["verdict"] for row in rows] == ["", "authentic", "authentic", "unmarked"]
    assert rows[1]["case"] == "'=1+1;'@x é"
    assert "already exists" in cli("audit", "export", "log.csv").err


def test_the_api_commits_first_and_withholds_what_it_cannot_record(audited, cli, sealed):
    home = sealmark.load()
    decision = next(home.verify_many([sealed[0].image], actor="program"))
    assert "\nindex 4\n" in decision.receipt
    assert [
        entry["index"] for entry in cli("audit", "list", "--json", "--image", "a.png").json
    ] == [1, 4]
    assert cli("audit", "replay", 4, "a.png").status == 0
    with closing(sqlite3.connect("home/audit/log.sqlite")) as link:
        link.execute("DROP TABLE sealmark_nodes")
    with pytest.raises(AuditError):
        home.verify("a.png")
    result = cli("verify", "a.png", "--json")
    assert (result.status, result.out) == (2, "")


def test_a_lost_settings_file_does_not_turn_the_log_off(audited, cli):
    Path("home/audit/settings.json").unlink()
    result = cli("verify", "a.png")
    assert (result.status, result.out) == (2, "")
    assert cli("audit", "enable").status == cli("verify", "a.png").status == 0


def test_replay_uses_the_recorded_profile_and_keys(audited, cli, sealed):
    (profile,) = Path("home/profiles").iterdir()
    text = profile.read_text()
    profile.write_text(text.replace("region = ", "region = 1e-9 # "))
    assert cli("verify", "a.png", "--json").json[0]["verdict"] == "tampered"
    assert cli("keys", "revoke", sealed[0].key_id).status == 0
    result = cli("audit", "replay", 1, "a.png")
    assert result.status == 0
    assert "revoked since" in result.out
    assert "ask the operator" in cli("audit", "replay", 1, "a.png", home="nowhere").err
    assert cli("audit", "replay", 1, "a.png", "--receipt", "replayed", home="home").status == 0
    checked = cli("audit", "check-receipt", "replayed", "--public-key", audited, "--image", "a.png")
    assert "of entry 1, with the same decision" in checked.out
    other = cli("audit", "replay", 1, "b.png")
    assert (other.status, "authentic" in other.out) == (1, False)
    assert "key event" in cli("audit", "replay", 0, "a.png").err
    assert "no entry 99" in cli("audit", "replay", 99, "a.png").err


def test_replay_shows_a_difference(audited, cli, monkeypatch):
    monkeypatch.setattr(
        "sealmark.plugins.schemes.seal.inline.changes.best_score", lambda tests: 1e3
    )
    result = cli("audit", "replay", 1, "a.png")
    assert result.status == 1
    assert "authentic  is now tampered" in result.out
    assert "A replay of entry 1 came out otherwise" in cli("audit", "verify").out


def test_an_export_that_omits_a_decision_fails_beside_its_receipt(audited, cli, monkeypatch):
    check = [
        "audit",
        "verify",
        "--public-key",
        audited,
        "--receipts",
        "receipts",
        "--json",
        "--export",
    ]
    shutil.copytree("home", "fork")
    cli("audit", "export", "early.jsonl")
    (whole,) = cli(*check, "early.jsonl").json
    assert (whole["ok"], whole["entries"], whole["receipts"]) == (True, 4, 2)
    assert whole["first_time"] < whole["last_time"]
    cli("verify", "plain.png", "--effort", "quick", "--receipts", "receipts/later")
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another machine").absolute()))
    cli("verify", "a.png", "b.png", home="fork")
    cli("audit", "export", "fork.jsonl")
    for export, fault in (
        ("early.jsonl", "entry 4 is missing"),
        ("fork.jsonl", "first 5 entries differ"),
    ):
        result = cli(*check, export, home="nowhere")
        assert (result.status, result.json[0]["ok"]) == (1, False)
        assert fault in result.json[0]["error"]
        assert "plain.tlog-proof" in result.json[0]["error"]
    Path("receipts/b.tlog-proof").write_text("spoilt")
    many = cli("audit", "check-receipt", "receipts", "--public-key", audited, "--json")
    assert (many.status, [line["ok"] for line in many.json]) == (1, [True, False, True])
    Path("empty").mkdir()
    assert "no receipt under" in cli("audit", "verify", "--receipts", "empty").err


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("accept = 54.0", "accept = 68.5", "calibration.accept from 54.0 to 68.5"),
        ("region = 6.0", "region = 9999.0", "detector.region from 6.0 to 9999.0"),
    ],
)
def test_thresholds_that_were_changed_and_set_back_are_shown(audited, cli, old, new, shown):
    assert "NOTE" not in cli("audit", "verify").out
    (profile,) = Path("home/profiles").iterdir()
    text = profile.read_text()
    for version in (text.replace(old, new), text):
        profile.write_text(version)
        cli("verify", "a.png", "b.png")
    cli("audit", "export", "log.jsonl")
    check = ["audit", "verify", "--export", "log.jsonl", "--public-key", audited]
    (result,) = cli(*check, "--json", home="nowhere").json
    assert [notice["entry"] for notice in result["notices"]] == [4, 7]
    assert [(d["changes"], d["decisions"]) for d in result["departures"]] == [(shown, 2)]
    assert cli(*check).out.count(shown) == 2


def test_a_rotation_does_not_make_an_edit_the_norm(audited, cli):
    cli("keys", "rotate", "--set", "detector.region=9999")
    cli("verify", "a.png")
    (departure,) = cli("audit", "verify", "--json").json[0]["departures"]
    assert departure["changes"] == "detector.region from 6.0 to 9999.0"


def test_a_reference_may_hold_any_space_or_joiner_and_no_control(audited, cli):
    for case in ("No.\u00a014", "\u0645\u06cc\u200c\u0631\u0648\u0645", "14\u202f/\u200f2"):
        assert cli("verify", "a.png", "--case", case).status == 0
        assert case in cli("audit", "list", "--case", case).out
    for control in "\n\x1b\u202e\u2028":
        assert f"U+{ord(control):04X}" in cli("verify", "a.png", "--case", f"a{control}b").err


def test_key_events_are_logged_once_and_catch_up_after_an_outage(cli, sealed, monkeypatch):
    monkeypatch.setenv("SEALMARK_PASSPHRASE", "correct horse")
    assert cli("init", "--model", "mini", "--audit").status == 0
    cli("keys", "rotate", "--stage")
    old, new = (key["key_id"] for key in cli("keys", "list", "--json").json)
    cli("keys", "activate", new)
    Path("home/audit/log.sqlite").rename("aside")
    assert "the keyring was changed, but" in cli("keys", "revoke", old).err
    assert cli("keys", "export", "unrecorded").status == 2
    assert not Path("unrecorded").exists()
    Path("aside").rename("home/audit/log.sqlite")
    sealmark.load().verify(sealed[0].png, effort="quick")
    cli("keys", "export", "keys")
    events = [
        (e["key_id"], e["event"]) for e in cli("audit", "list", "--json").json if "event" in e
    ]
    assert events == [
        *((old, "active"), (new, "staged"), (old, "retired"), (new, "active"), (old, "revoked")),
        *((old, "exported"), (new, "exported")),
    ]


def test_with_the_log_off_sqlalchemy_is_never_imported(home, sealed, cli):
    Path("a.png").write_bytes(sealed[0].png)
    code = (
        "import sys; from sealmark.core.cli.shell import main\n"
        "assert main(['init', '--model', 'mini']) == main(['keys', 'rotate']) == 0\n"
        "assert main(['verify', 'a.png', '--effort', 'quick']) == 1\n"
        "assert 'sqlalchemy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    result = cli("verify", "a.png", "--receipts", "out", home=home)
    assert (result.status, result.out) == (2, "")
    assert "audit enable" in result.err
