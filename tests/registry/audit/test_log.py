import json
import os
import shutil
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from sealmark.registry.audit import entries, merkle, reading, schema
from sealmark.registry.audit.errors import AuditError, Contradiction
from sealmark.registry.audit.filters import Filter
from sealmark.registry.audit.log import AuditLog
from sealmark.registry.audit.notes import PublicKey, SigningKey
from sealmark.registry.audit.receipts import check_receipt
from sealmark.registry.audit.recomputing import recompute


def sql(log, *statements):
    for statement in statements:
        log.database.run(lambda link, s=statement: link.execute(sqlalchemy.text(s)))


def check(log, **earlier):
    head = reading.signed_head(log)
    recompute(reading.records(log, head.size), head, earlier)
    return head.size


class Appending(RuleBasedStateMachine):
    """The log against a plain list."""

    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp())
        self.log, self.model, self.heads = AuditLog.enable(self.home), [], []

    def teardown(self):
        self.log.close()
        shutil.rmtree(self.home)

    @rule(actors=st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=9))
    def append(self, actors):
        batch = [{"version": 1, "actor": actor} for actor in actors]
        for entry, receipt in zip(batch, self.log.append(batch), strict=True):
            proven = check_receipt(receipt, self.log.public_key)
            assert (proven.index, proven.entry) == (len(self.model), entry)
            self.model.append(entry)
        self.heads.append(self.log.head())

    @rule()
    def reopen(self):
        self.log.close()
        self.log = AuditLog.open(self.home)

    @precondition(lambda self: self.model)
    @rule(data=st.data())
    def prove(self, data):
        index = data.draw(st.integers(0, len(self.model) - 1))
        assert self.log.proven(index).entry == self.model[index]
        old, new = data.draw(st.sampled_from(self.heads)), self.heads[-1]
        proof = self.log.consistency_proof(old.size, new.size)
        assert merkle.proves_consistency(old.size, new.size, old.root, new.root, proof)

    @invariant()
    def verifies(self):
        assert check(self.log, **{str(h.size): h for h in self.heads}) == len(self.model)


TestAppending = Appending.TestCase
TestAppending.settings = settings(max_examples=12, stateful_step_count=12)

SWAP = "UPDATE sealmark_entries SET position = {} WHERE position = {}"
COPY = "INSERT INTO sealmark_entries (position, body) SELECT {}, body FROM sealmark_entries WHERE position = 0"  # noqa: E501
EDITS = {
    "edited row": (
        "entry 4 or its hash was changed",
        "UPDATE sealmark_entries SET body = (SELECT body FROM sealmark_entries WHERE position = 0)"
        " WHERE position = 4",
    ),
    "edited column": (
        "entry 4 has a search column",
        "UPDATE sealmark_entries SET key_id = 'x' WHERE position = 4",
    ),
    "deleted row": ("entry 4 is missing", "DELETE FROM sealmark_entries WHERE position = 4"),
    "row inserted after": ("entry 11 was inserted", COPY.format(11)),
    "row inserted before": ("entry -1 was inserted", COPY.format(-1)),
    "row inserted between": (
        "entry 9 or its hash was changed",
        *(SWAP.format(11, 10), SWAP.format(10, 9), COPY.format(9)),
    ),
    "reordered rows": (
        "entry 2 or its hash was changed or moved",
        *(SWAP.format(99, 2), SWAP.format(2, 6), SWAP.format(6, 99)),
    ),
    "edited node": (
        "entries 0 to 3, or the node over them",
        "UPDATE sealmark_nodes SET hash = (SELECT hash FROM sealmark_nodes WHERE position = 0)"
        " WHERE position = 6",
    ),
    "cut tail": ("entry 8 is missing", "DELETE FROM sealmark_entries WHERE position >= 8"),
    "cut tail and size": (
        "size differs from the 11 that was signed",
        "DELETE FROM sealmark_entries WHERE position >= 8",
        "UPDATE sealmark_head SET size = 8",
    ),
    "inserted node": (
        "node 19 was inserted",
        "INSERT INTO sealmark_nodes SELECT 19, hash FROM sealmark_nodes WHERE position = 0",
    ),
    "deleted head": ("head is missing", "DELETE FROM sealmark_head"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_audit_verify_names_the_first_bad_entry(log, batch, cli, edit):
    log.append(batch(11))
    assert cli("audit", "verify").status == 0
    message, *statements = EDITS[edit]
    sql(log, *statements)
    result = cli("audit", "verify")
    assert result.status == 1
    assert message in result.out.lower()
    assert cli("audit", "export", "log.jsonl").status == 2
    assert not Path("log.jsonl").exists()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE sealmark_nodes SET hash = (SELECT hash FROM sealmark_nodes WHERE position = 0)"
        " WHERE position = 14",
        "DELETE FROM sealmark_nodes WHERE position = 14",
        "UPDATE sealmark_head SET size = 8",
        "UPDATE sealmark_head SET checkpoint = (SELECT body FROM sealmark_entries LIMIT 1)",
    ],
)
def test_the_log_will_not_sign_over_an_edit(log, batch, statement):
    log.append(batch(11))
    sql(log, statement)
    with pytest.raises(AuditError, match="will sign no more"):
        log.append(batch(1))
    assert len(list(reading.search(log, Filter()))) == 11


def test_a_restored_database_and_a_fork_are_caught(sqlite_log, batch, cli):
    log, folder = sqlite_log, sqlite_log.folder
    log.append(batch(5))
    backup = {path: path.read_bytes() for path in (folder.sqlite_path, folder.checkpoint_path)}
    log.append(batch(3, "b"))
    Path("auditor.txt").write_text(cli("audit", "checkpoint").out)
    log.close()

    folder.sqlite_path.write_bytes(backup[folder.sqlite_path])
    assert "cut or rolled back" in cli("audit", "verify").out
    with pytest.raises(AuditError, match="has 5 entries, and a checkpoint was signed for 8"):
        log.append(batch(1))

    # An operator who removes every guard too can go on, but not past the auditor's checkpoint.
    shutil.rmtree(os.environ["XDG_STATE_HOME"])
    folder.checkpoint_path.write_bytes(backup[folder.checkpoint_path])
    log.append(batch(6, "c"))
    assert cli("audit", "verify").status == cli("audit", "export", "log.jsonl").status == 0
    for source in ([], ["--export", "log.jsonl", "--public-key", log.public_key]):
        result = cli("audit", "verify", "--checkpoint", "auditor.txt", *source)
        assert result.status == 1
        assert "first 8 entries differ from those signed in auditor.txt" in result.out

    shutil.copy("auditor.txt", folder.checkpoint_path)
    with pytest.raises(AuditError, match="first 8 entries are not those once signed"):
        log.append(batch(1))


def test_a_deleted_database_is_not_started_afresh(sqlite_log, batch, cli):
    sqlite_log.append(batch(2))
    sqlite_log.folder.sqlite_path.unlink()
    for command in ("list", "enable"):
        assert "is missing; restore it" in cli("audit", command).err
    assert not sqlite_log.folder.sqlite_path.exists()


def test_a_restored_signing_key_never_starts_a_second_tree(sqlite_log, batch, cli, monkeypatch):
    monkeypatch.setenv("SEALMARK_PASSPHRASE", "correct horse")
    sqlite_log.append(batch(2))
    cli("audit", "backup-key", "backup")
    sqlite_log.folder.signing_key_path.write_text("damaged")
    assert "--signing-key" in cli("audit", "list").err
    assert cli("audit", "enable", "--signing-key", "backup").status == 0
    assert "is missing" in cli("audit", "enable", "--signing-key", "backup", home="new").err
    shutil.copy(sqlite_log.folder.sqlite_path, "new/audit")
    assert cli("audit", "enable", "--signing-key", "backup").status == 0
    assert "All 2 entries" in cli("audit", "verify").out


def test_a_running_program_follows_a_moved_database(sqlite_log, batch, cli):
    sqlite_log.append(batch(2))
    shutil.copy(sqlite_log.folder.sqlite_path, "moved.db")
    assert cli("audit", "enable", "sqlite:///moved.db").status == 0
    sqlite_log.append(batch(1))
    assert "All 3 entries" in cli("audit", "verify").out


def test_an_empty_public_key_is_not_no_public_key(sqlite_log, cli):
    assert cli("audit", "verify", "--public-key", "").status == 2


def test_any_changed_byte_of_a_receipt_is_caught(sqlite_log, batch):
    receipt = sqlite_log.append(batch(5))[2].encode()
    assert check_receipt(receipt.decode(), sqlite_log.public_key).index == 2
    for at, byte in enumerate(receipt):
        for other in {byte ^ 1 << bit for bit in range(8)} | set(b" \n\r0=A") - {byte}:
            changed = (receipt[:at] + bytes([other]) + receipt[at + 1 :]).decode(errors="replace")
            with pytest.raises(Contradiction):
                check_receipt(changed, sqlite_log.public_key)


def test_keys_round_trip_even_with_a_plus_in_their_base64():
    key = next(k for k in iter(SigningKey.random, None) if str(k.public).count("+") > 2)
    assert PublicKey.parse(str(key.public)) == SigningKey.parse(key.reveal()).public == key.public
    with pytest.raises(Contradiction, match="no valid signature"):
        SigningKey.random().public.open(key.sign(1, bytes(32)).note)
    with pytest.raises(AuditError, match="malformed"):
        PublicKey.parse("x" + str(key.public))


def test_a_witness_signature_is_passed_over():
    key = SigningKey.random()
    note = key.sign(3, bytes(32)).note + "\N{EM DASH} witness.example AAAAAAAA\n"
    assert key.public.open(note).size == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines, None),
        (lambda lines: ["\ufeff" + lines[0], *(line + "\r" for line in lines[1:]), ""], None),
        (lambda lines: [line.replace('"a3"', '"b3"') for line in lines], "entry 3 or its hash"),
        (lambda lines: lines[:3] + lines[4:], "entry 2 is missing"),
        (lambda lines: lines[:-1], "entry 5 is missing"),
        (lambda lines: [lines[0][:-1] + ', "entry": {}}', *lines[1:]], "first line holds more"),
        (lambda lines: [*lines, lines[-1]], "entry 5 was inserted"),
        (lambda lines: [*lines[:-1], lines[-1][:40]], "entry 5 is unreadable"),
        (lambda lines: [s.replace('{"event"', '{"event":"x","event"') for s in lines], "entry 0"),
        (
            lambda lines: [lines[0].replace("\\n6\\n", "\\n5\\n"), *lines[1:-1]],
            "no valid signature",
        ),
    ],
)
def test_an_export_is_checked_with_the_public_key_alone(sqlite_log, batch, cli, change, message):
    sqlite_log.append(batch(6))
    assert cli("audit", "export", "log.jsonl").status == 0
    path = Path("log.jsonl")
    path.write_text("\n".join(change(path.read_text().splitlines())) + "\n")
    key = sqlite_log.public_key
    result = cli("audit", "verify", "--export", path, "--public-key", key, home="nowhere")
    assert result.status == (1 if message else 0)
    assert (message or "all 6 entries") in result.out.lower()
    assert not Path("nowhere").exists()


def test_the_migrations_give_the_declared_schema(log):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": "sealmark_schema"})
        return context.get_current_revision(), compare_metadata(context, schema.metadata)

    assert log.database.run(differences) == (schema.REVISION, [])
    sql(log, "UPDATE sealmark_schema SET version_num = '99'")
    with pytest.raises(AuditError, match="too new; upgrade"):
        log.database.migrate()


def test_a_full_disk_is_a_clear_error_and_loses_nothing(sqlite_log, batch):
    sqlite_log.append(batch(3))
    sql(sqlite_log, "PRAGMA max_page_count = 20")
    with pytest.raises(AuditError, match=r"database or disk is full.*has space"):
        sqlite_log.append(batch(500))
    sqlite_log.close()  # and with the connection goes the limit
    sqlite_log.append(batch(500))
    assert check(sqlite_log) == 503


def test_a_dropped_connection_is_a_clear_error_and_loses_nothing(postgresql, tmp_path, batch):
    def drop(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO sealmark_nodes"):
            cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    with closing(AuditLog.enable(tmp_path / "home", postgresql)) as log:
        log.append(batch(3))
        sqlalchemy.event.listen(log.database.engine, "before_cursor_execute", drop)
        with pytest.raises(AuditError, match=r"terminating connection.*try again"):
            log.append(batch(2))
        sqlalchemy.event.remove(log.database.engine, "before_cursor_execute", drop)
        log.append(batch(1))
        assert check(log) == 4


@pytest.mark.parametrize(
    "spoil",
    [
        lambda url: url.set(password="hunter2secret").render_as_string(False),
        lambda url: f"postgresql://u@{url.host}:{url.port}/x?password=hunter2secret",
        lambda url: f"postgresql://u:pass@hunter2secret@{url.host}/x",
        lambda url: f"postgresql://u:pa@hunter2secret?word@{url.host}/x",
        lambda url: f"postgresql://u:hunter2secret@{url.host}:port/x",
        lambda url: f"postgresql:/u:hunter2secret@{url.host}",
        lambda url: f"mysql://u:hunter2secret@{url.host}/x",
    ],
)
def test_a_password_is_in_no_message(postgresql, tmp_path, spoil):
    with pytest.raises(AuditError) as caught:
        AuditLog.enable(tmp_path / "home", spoil(sqlalchemy.make_url(postgresql)))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert not (tmp_path / "home/audit/settings.json").exists()


def test_a_second_host_shares_a_log_only_with_its_signing_key(postgresql, cli, batch, monkeypatch):
    monkeypatch.setenv("SEALMARK_PASSPHRASE", "correct horse")
    started = cli("audit", "enable", postgresql, home="one")
    assert sqlalchemy.make_url(postgresql).password not in started.out
    assert cli("audit", "backup-key", "signing.json").status == 0
    assert "PRIVATE" not in Path("signing.json").read_text()
    assert "--signing-key" in cli("audit", "enable", postgresql, home="two").err
    assert cli("audit", "enable", postgresql, "--signing-key", "signing.json").status == 0
    for home in ("one", "two", "one"):
        with closing(AuditLog.open(Path(home))) as log:
            log.append(batch(2))
    assert "All 6 entries" in cli("audit", "verify").out


def test_canonical_entries_have_one_spelling():
    entry = {"b": "é\n", "a": {"y": None, "x": True}}
    assert entries.canonical(entry) == rb'{"a":{"x":true,"y":null},"b":"\u00e9\n"}'
    assert json.loads(entries.canonical(entry)) == entry
