"""`audit watch`, and the service's health, against the real service."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def watch(start, audited, cli):
    def run(*more):
        arguments = "--public-key", audited.log.public_key, "--state", "state/last", *more
        return cli("audit", "watch", run.service.url, *arguments)

    run.service = start(public=True, rate=999)
    return run


def test_it_follows_a_log_and_fails_on_a_rollback_and_on_a_fork(watch, audited, sealed, cli):
    post, database = watch.service.post, audited.path / "audit/log.sqlite"
    assert "0 entries, and is now watched" in watch("--once").out
    post(sealed[0].png)
    shutil.copy(database, "earlier")
    assert watch("--once").status == 0
    post(sealed[1].png)
    assert watch("--once", "--json").json[0].items() >= {"entries": 3, "before": 2}.items()
    kept = Path("state/last").read_text()

    Path("earlier").replace(database)
    assert "was rolled back" in watch("--interval", 0.1).out
    assert cli("audit", "resume", "--reason", "lost").status == 0
    for _ in range(2):  # at the size that was seen, and beyond it
        result = watch("--once")
        assert (result.status, "has forked" in result.out) == (1, True)
        assert post(sealed[2].png).status_code == 200
    assert Path("state/last").read_text() == kept
    assert len(list(Path("state").iterdir())) == 4


def test_it_needs_an_answer_and_the_right_key(watch, start, audited, monkeypatch):
    watch.service = start(names=["marks.example"])
    assert "set SEALMARK_TOKEN" in watch("--once").err
    monkeypatch.setenv("SEALMARK_TOKEN", audited.tokens.add("auditor", details=False))
    assert watch("--once").status == 0
    Path("state/last").write_text("")
    assert watch("--once").status == 2


def test_the_service_is_unhealthy_without_its_database(start, audited):
    service, database = start(), audited.path / "audit/log.sqlite"
    for move, status in (
        (lambda: database.rename("aside"), 503),
        (lambda: shutil.copy("aside", database), 200),
    ):
        move()
        assert service.get("/healthz").status_code == status
