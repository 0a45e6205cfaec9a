"""Seal records, on real images."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import diffusers
import pytest
import sqlalchemy
import tiny
import ways
from alembic.migration import MigrationContext
from alembic.operations import Operations
from certificates import issue
from PIL import Image

import sealmark
from sealmark.core.errors import ItemError, RequestError
from sealmark.core.io.images import saved
from sealmark.core.sealing.sealed import Origin
from sealmark.registry.audit.database import parse_url
from sealmark.registry.audit.errors import AuditError, Contradiction
from sealmark.registry.audit.folder import AuditFolder
from sealmark.registry.audit.migrations.versions import first_tables

PROMPT = "a red dress on grass"


@pytest.fixture
def own(home, cli):
    shutil.copytree(home.path, "home")
    assert cli("audit", "enable").status == 0
    return sealmark.load()


def worn(image):
    return saved(image.resize((64, 64), Image.Resampling.LANCZOS), "JPEG", quality=75)


def test_each_owner_has_a_mark_of_their_own_and_can_be_erased(home, url, cli):
    shutil.copytree(home.path, "home")
    cli("audit", "enable", *filter(None, [url]))
    names = "Zoe\u0308 Client", "second customer"
    made = [cli("generate", PROMPT, "--seed", 1, "--owner", n, "--json").json[0] for n in names]
    assert made[0]["seal_id"] != made[1]["seal_id"]
    Path("worn.jpg").write_bytes(worn(Image.open(made[1]["path"])))
    files = made[0]["path"], "worn.jpg"
    first, second = (line["record"] for line in cli("verify", *files, "--json").json)
    logged = cli("audit", "list", "--owner", names[0], "--json").json[0]
    assert first.pop("sealed_at") == logged["time"]
    assert first == {"owner": "Zoë Client", "model": "mini", "kind": "created", "identical": True}
    assert (second["owner"], second["identical"]) == ("second customer", False)

    assert (
        "for 'second customer' on 20"
        in cli("verify", *files, "--receipts", "out", "--report", "out/r.html").out
    )
    for name in ("out/log.jsonl", "out/log.csv"):
        cli("audit", "export", name)
    for text in (path.read_text() for path in Path("out").iterdir()):
        assert "customer" not in text
    assert made[1]["seal_id"] not in Path("out/log.jsonl").read_text()

    assert "1 record." in cli("audit", "erase-owner", names[1]).out
    assert "no record names" in cli("audit", "erase-owner", names[1]).err
    assert [line["record"]["owner"] for line in cli("verify", *files, "--json").json] == [
        "Zoë Client",
        None,
    ]
    assert not any(b"customer" in path.read_bytes() for path in Path("home").rglob("*.sqlite*"))
    assert cli("audit", "verify").status == 0
    assert cli("generate", PROMPT, "--seed", 1, "--owner", names[1]).status == 0


def test_an_owner_is_refused_where_it_would_be_lost(home, sealed):
    with pytest.raises(RequestError, match="audit enable"):
        home.generate(PROMPT, owner="someone")
    assert home.verify(sealed[0].png).as_json()["record"] is None


def test_a_seal_id_is_never_recorded_for_a_second_owner(own, sealed):
    """As when a small retouch keeps the mark of its source."""
    key = own.keys.load_active()
    own.release(key, sealed[:1], Origin("first"))
    retouch = type(sealed[0])(**vars(sealed[0]) | {"image": sealed[1].image})
    for other in ("second", None):
        with pytest.raises(ItemError, match="another owner"):
            own.release(key, [retouch], Origin(other, altered=True))
    own.release(key, [retouch], Origin("first", altered=True))
    assert own.verify(worn(sealed[0].image)).record.kind == "created"


def test_a_wrapped_pipeline_records_owners_and_alterations(own, cli, plain):
    cli("c2pa", "enable", *issue("."))
    pipeline, options = tiny.miniature(), {"num_inference_steps": 16, "guidance_scale": 5}
    pipe = own.wrap(pipeline)
    redraw = own.wrap(diffusers.StableDiffusionImg2ImgPipeline.from_pipe(pipeline))
    outputs = [
        pipe(PROMPT, generator=ways.seeded(1)[0], seal_owner="a", **options),
        pipe(PROMPT, generator=ways.seeded(1)[0], seal_owner="b", **options),
        redraw(PROMPT, plain[0], strength=0.7, generator=ways.seeded(1)[0], **options),
    ]
    records = [own.verify(output.images[0]).record for output in outputs]
    assert [(r.owner, r.kind, r.identical) for r in records] == [
        ("a", "created", True),
        ("b", "created", True),
        (None, "altered", True),
    ]
    composite = [b"compositeWithTrained" in output.sealed[0].png for output in outputs]
    assert composite == [False, False, True]


def test_after_a_leak_only_recorded_pixels_have_a_record(own, home, cli):
    ours = own.generate(PROMPT, seed=5)
    thiefs = home.generate(PROMPT, seed=6)  # the same key, and no log
    cli("keys", "revoke", ours.key_id)
    decisions = list(own.verify_many([ours.png, thiefs.png, worn(ours.image)]))
    assert {decision.verdict for decision in decisions} == {"revoked"}
    assert [d.record and d.record.identical for d in decisions] == [True, None, None]
    with pytest.raises(sealmark.SealmarkError, match="was revoked"):
        own.release(home.keys.load_active(), [thiefs], Origin())


def test_a_changed_record_is_an_error_and_not_an_answer(own):
    made = own.generate(PROMPT, seed=1)
    with closing(sqlite3.connect("home/audit/log.sqlite")) as link, link:
        changed = "CAST(replace(CAST(body AS TEXT), 'created', 'altered') AS BLOB)"
        link.execute(f"UPDATE sealmark_entries SET body = {changed}")
    with pytest.raises(Contradiction, match="entry 1 is missing or was changed"):
        own.verify(made.png)


def test_no_image_is_released_while_the_log_is_down(own, cli):
    Path("home/audit/log.sqlite").unlink()
    assert cli("generate", PROMPT, "--steps", 8, "-o", "out").status == 2
    assert not list(Path().glob("out/*"))
    with pytest.raises(AuditError):
        own.wrap(tiny.miniature())(PROMPT, num_inference_steps=8)


def test_two_hosts_that_are_killed_while_sealing_leave_a_record_of_every_file(
    home, url, cli, monkeypatch
):
    monkeypatch.setenv("SEALMARK_EXPORT_PASSPHRASE", "correct horse")
    url = url or "sqlite:///shared.db"
    for name in ("one", "two"):
        shutil.copytree(home.path, name)
    cli("audit", "enable", url, home="one")
    cli("audit", "backup-key", "signing.json")
    assert cli("audit", "enable", url, "--signing-key", "signing.json", home="two").status == 0
    command = [
        Path(sys.executable).with_name("sealmark"),
        "generate",
        PROMPT,
        "-n",
        "99",
        "--steps",
        "10",
    ]
    hosts = {
        name: subprocess.Popen(
            [*command, "--owner", name, "--seed", "1", "-o", f"out/{name}"],
            env=os.environ | {"SEALMARK_HOME": name},
        )
        for name in ("one", "two")
    }
    while running := [name for name, host in hosts.items() if host.poll() is None]:
        for name in running:
            if any(path.stat().st_size for path in Path().glob(f"out/{name}/*")):
                hosts[name].kill()  # in the middle of writing a batch
        time.sleep(0.001)
    assert {host.returncode for host in hosts.values()} == {-signal.SIGKILL}
    lines = [line for line in cli("verify", "out", "--json").json if "error" not in line]
    assert {line["record"]["owner"] for line in lines} == {"one", "two"}
    assert all(line["record"]["owner"] in Path(line["path"]).parts for line in lines)
    assert cli("audit", "verify").status == 0


def test_a_postgresql_log_of_the_first_release_opens_and_goes_on(postgresql, cli, monkeypatch):
    monkeypatch.setenv("SEALMARK_PASSPHRASE", "golden sample")
    golden = Path(__file__).parents[1] / "golden/v1-audit"
    home = shutil.copytree(golden / "home", "home")
    frozen, tables = (
        sqlalchemy.create_engine("sqlite:///home/audit/log.sqlite"),
        sqlalchemy.MetaData(),
    )
    tables.reflect(frozen)
    database = sqlalchemy.create_engine(parse_url(postgresql))
    with frozen.connect() as source, database.begin() as target:
        with Operations.context(MigrationContext.configure(target)):
            first_tables.upgrade()
        tables.tables["sealmark_schema"].create(target)
        for table in tables.sorted_tables:
            target.execute(table.insert(), source.execute(table.select()).mappings().all())
    database.dispose()
    frozen.dispose()
    AuditFolder(Path(home)).save_url(postgresql)
    Path("home/audit/log.sqlite").unlink()
    (made,) = cli("generate", PROMPT, "--seed", 1, "--owner", "new", "--json").json
    assert cli("verify", made["path"], "--json").json[0]["record"]["owner"] == "new"
    assert cli("audit", "verify", "--checkpoint", golden / "checkpoint.txt").status == 0
    assert cli("audit", "replay", 1, golden / "image.png").status == 0
