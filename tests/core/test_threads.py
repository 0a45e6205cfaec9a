"""Threads, and many keys."""

import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sealmark
from sealmark.core.io.images import read_image, saved
from sealmark.core.keys import Key
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.verdict import Effort
from sealmark.core.verifying.steps import examine
from sealmark.core.verifying.threads import in_threads, tapering, thread_count
from sealmark.plugins.schemes.seal.inline import presence
from sealmark.registry.audit.log import AuditLog


@given(st.integers(0, 70), st.integers(1, 9), st.integers(1, 4), st.booleans())
def test_every_item_comes_back_in_order_also_before_a_fault(count, most, threads, fails):
    def items():
        yield from range(count)
        if fails:
            raise KeyError

    done = []
    try:
        for batch in in_threads(list, tapering(items(), lambda: most, threads), threads):
            assert 0 < len(batch) <= most
            done += batch
    except KeyError:
        done.append("fault")
    assert done == [*range(count), *["fault"] * fails]


def test_threads_work_at_once():
    together = threading.Barrier(3, timeout=30)
    assert sorted(in_threads(lambda _: together.wait(), range(3), 3)) == [0, 1, 2]


def test_threads_give_the_same_answers_and_log_them_in_order(home, sealed, plain):
    shutil.copytree(home.path, "home")
    AuditLog.enable(Path("home").absolute()).close()
    files = [*(one.png for one in sealed), saved(plain[0], "PNG"), b"no image"] * 4
    alone, spread = (
        list(sealmark.load().verify_many(files, effort="quick", threads=n)) for n in (1, 4)
    )
    for name in ("verdict", "seal_id", "sha256"):
        assert [getattr(r, name, None) for r in alone] == [getattr(r, name, None) for r in spread]
    indices = [int(r.receipt.split("\n")[2][6:]) for r in spread if hasattr(r, "receipt")]
    assert indices == list(range(21, 41))


def test_a_plugin_gets_threads_only_if_it_says_that_it_can_take_them(home, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(4), raising=False)
    key, theirs = home.keys.load_active(), type("Theirs", (), {})()
    assert thread_count([key]) == 4
    assert thread_count([replace(key, stack=replace(key.stack, hasher=theirs))]) == 1
    theirs.thread_safe = True
    assert thread_count([replace(key, stack=replace(key.stack, hasher=theirs))]) == 4


@pytest.fixture
def oldest_of_forty(home):
    own = home.keys.load_active()
    return [*(LoadedKey.of(Key(bytes([n] * 32)), own.stack) for n in range(39)), own]


def test_among_many_keys_few_are_tested_in_full_and_every_copy_is_found(
    oldest_of_forty, sealed, monkeypatch
):
    image, tested, find = sealed[0].image, set(), presence.find
    monkeypatch.setattr(presence, "find", lambda *given: tested.add(given[1]) or find(*given))
    for copy, effort in (
        (saved(image.resize((96, 96)), "JPEG", quality=50), Effort.QUICK),
        (image.transpose(0), Effort.NORMAL),
        (image.crop((13, 9, 121, 117)), Effort.NORMAL),
    ):
        (outcome,) = examine(oldest_of_forty, [read_image(copy)], effort=effort)
        assert outcome.decision.seal_id == sealed[0].seal_id
        assert effort == Effort.NORMAL or len(tested) < 10


def test_the_default_effort_does_not_depend_on_screening(oldest_of_forty, sealed, monkeypatch):
    """As if the sync layer had been removed."""
    monkeypatch.setattr(presence, "likely_keys", lambda *_: [])
    (outcome,) = examine(oldest_of_forty, [read_image(sealed[0].png)], effort=Effort.NORMAL)
    assert outcome.decision.verdict == "authentic"
