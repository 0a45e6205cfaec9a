import json
import re
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sealmark
from sealmark.core.errors import KeyringError, ModelError, ProfileError, RequestError
from sealmark.core.profiles.composing import compose
from sealmark.plugins.lib.weights import hub
from sealmark.registry.store import Store


@pytest.fixture
def stack(builder):
    return builder.assemble(compose(builder, "mini"))


@pytest.fixture
def store(builder, stack, tmp_path):
    store = Store(tmp_path / "home", builder.catalog)
    store.create(stack)
    return store


def secret(store):
    return json.loads(store.keyring_path.read_text())["keys"][0]["secret"]


def edit_profile(store, old, new):
    (path,) = (store.path / "profiles").iterdir()
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_keys_are_random_and_private(store, stack, tmp_path):
    other = Store(tmp_path / "other", store.catalog)
    other.create(stack)
    assert len(bytes.fromhex(secret(store))) == 32
    assert secret(store) != secret(other)
    assert store.keyring_path.stat().st_mode & 0o777 == 0o600
    assert store.path.stat().st_mode & 0o777 == 0o700


def test_of_racing_inits_exactly_one_wins(builder, stack, tmp_path):
    def attempt(_):
        try:
            return Store(tmp_path, builder.catalog).create(stack)
        except KeyringError:
            return None

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(attempt, range(8)))
    assert sealmark.load(tmp_path).keys.load_active().key_id == winner


def test_a_failed_write_leaves_the_old_keyring_and_no_copy(store, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    before, keyring = sorted(store.path.iterdir()), store.keyring()
    monkeypatch.setattr(Path, "replace", full)
    with pytest.raises(RequestError, match="No space left"):
        store.revoke(keyring.keys[0].id)
    assert (sorted(store.path.iterdir()), store.keyring()) == (before, keyring)


def test_the_secret_is_in_no_repr(store):
    home = store.open()
    shown = repr((home, vars(home), home.keys.load_active(), vars(home.keys), store.keyring()))
    assert secret(store) not in shown


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:300],
        lambda text: "[]",
        lambda text: text.replace('"state"', '"status"'),
        lambda text: text.replace('"secret": "', '"secret": "x'),
        lambda text: re.sub(r'(?<="secret": ")....', "0000", text),
    ],
)
def test_a_damaged_keyring_is_one_sentence_without_the_secret(store, damage):
    fragment = secret(store)[8:20]
    store.keyring_path.write_text(damage(store.keyring_path.read_text()))
    with pytest.raises(KeyringError, match="is damaged; restore it") as caught:
        store.open()
    assert caught.value.__context__ is None
    trace = traceback.TracebackException(
        caught.type, caught.value, caught.tb.tb_next, capture_locals=True
    )
    assert fragment not in "".join(trace.format())


def test_a_newer_keyring_asks_for_an_upgrade(store):
    store.keyring_path.write_text('{"version": 99, "other": 1}')
    with pytest.raises(KeyringError, match="version 99; upgrade"):
        store.open()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("words = 3", "words = 4", "sampler.words .* frozen with the key; set it back to 3"),
        ('name = "layout"', 'name = "dinov2"', "layout.name .* frozen"),
        ("captions = 6", "captions = 5", "embedder.captions .* frozen"),
        ("1110a243", "00000000", "embedder.encoder .* frozen"),
        ('"160x128",', "", "sealed at 160x128; put it back"),
    ],
)
def test_what_shapes_the_noise_is_frozen(store, old, new, message):
    edit_profile(store, old, new)
    with pytest.raises(ProfileError, match=message):
        store.open()


def test_other_settings_can_change_and_a_size_once_used_stays(store):
    edit_profile(store, "steps = 20", "steps = 25")
    edit_profile(store, '"160x128",', '"160x128", "192x128",')
    assert (192, 128) in store.open().keys.load_active().stack.generator.sizes
    edit_profile(store, '"192x128",', "")
    with pytest.raises(ProfileError, match="sealed at 192x128"):
        store.open()


def test_a_model_out_of_reach_at_init_is_pinned_at_first_use(builder, tmp_path, monkeypatch):
    def offline(repository, *_):
        raise hub.unreachable(repository)

    store, name = Store(tmp_path, builder.catalog), "sentence-transformers/all-MiniLM-L6-v2"
    with monkeypatch.context() as patch:
        patch.setattr(hub, "download", offline)
        profile = compose(builder, "mini", "seal", settings=[f"embedder.encoder={name}"])
        path = store.profile_path(store.create(builder.assemble(profile)))
        assert f'"{name}"' in path.read_text()
        with pytest.raises(ModelError, match=name):
            store.open().keys.load_active()
    store.open().keys.load_active()
    pinned = store.keyring().keys[0].frozen["embedder.encoder"]
    assert re.fullmatch(f"{name}@[0-9a-f]{{40}}", pinned)
    assert pinned in path.read_text()


def test_new_thresholds_keep_the_key_but_a_new_centre_cannot(store, stack, builder):
    def update(**changes):
        limits = stack.profile.calibration.model_copy(update=changes)
        store.update_profile(store.keyring().active.id, builder, stack.profile.calibrated(limits))

    update(accept=30.0)
    with pytest.raises(ProfileError, match="frozen with the key"):
        update(centre=None)
    assert store.open().keys.load_active().stack.profile.calibration.accept == 30


def test_an_import_takes_the_pins_of_the_home_that_sealed_and_refuses_other_ones(store):
    def pinned(value):
        (entry,) = store.keyring().keys
        frozen = entry.frozen | {"embedder.encoder": value}
        return store.keyring().with_entries([entry.model_copy(update={"frozen": frozen})])

    waiting, one, other = pinned(None), pinned(f"a/b@{'1' * 40}"), pinned(f"a/b@{'2' * 40}")
    assert waiting.merged(one) == one.merged(waiting) == one
    with pytest.raises(KeyringError, match="different revisions"):
        one.merged(other)
