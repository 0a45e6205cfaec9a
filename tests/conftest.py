"""Shared fixtures. Models are real and load once; keys are fixed, so results repeat."""

import hashlib
import itertools
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import skimage.data
import sqlalchemy
from hypothesis import HealthCheck, settings
from PIL import Image

from sealmark.core.cli import shell
from sealmark.core.discovery import load_plugins
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import StackBuilder
from sealmark.registry.audit.database import parse_url
from sealmark.registry.store import Store

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

SERVER = os.environ.get("SEALMARK_POSTGRESQL")
PROMPTS = [
    "a red dress on grass",
    "a blue bag on gravel",
    "a yellow sweater on water",
    "a purple coat on bricks",
]


@pytest.fixture(autouse=True)
def no_real_home(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SEALMARK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def builder():
    return StackBuilder(load_plugins())


@pytest.fixture(scope="session", autouse=True)
def shared_weights(builder):
    """Every builder in this process keeps the built-in roles in one place."""
    start = StackBuilder.__init__

    def sharing(self, catalog, device=None, dtype=None):
        start(self, catalog, device, dtype)
        plugins = {
            registration.plugin
            for kind in catalog.registrations.values()
            for registration in kind.values()
        }
        if all(plugin.startswith("sealmark.") for plugin in plugins):
            self._built = builder._built

    with mock.patch.object(StackBuilder, "__init__", sharing):
        yield


@pytest.fixture(scope="session")
def make_home(tmp_path_factory, builder):
    def make(model="mini", scheme=None, settings=(), key="one", plugins=(), file=None):
        catalog = load_plugins(plugins)
        store, own = Store(tmp_path_factory.mktemp("home"), catalog), StackBuilder(catalog)
        stack = own.assemble(compose(own, model, scheme, file=file, settings=settings))
        secret = hashlib.sha256(key.encode()).hexdigest()
        with mock.patch("secrets.token_hex", return_value=secret):
            store.create(stack)
        return store.open()

    return make


@pytest.fixture
def fixed_keys(monkeypatch):
    """For tests that seal with a key made by a command: a few keys fail any one self-check."""
    numbers = itertools.count(7)
    monkeypatch.setattr("secrets.token_hex", lambda length: f"{next(numbers):02x}" * length)


@pytest.fixture(scope="session")
def home(make_home):
    return make_home()


@pytest.fixture(scope="session")
def sealed(home):
    return list(home.generate_many(PROMPTS, seed=1))


@pytest.fixture(scope="session")
def beacon_home(make_home):
    return make_home(scheme="seal-beacon")


@pytest.fixture(scope="session")
def beacon_sealed(beacon_home):
    return list(beacon_home.generate_many(PROMPTS, seed=1))


@pytest.fixture(scope="session")
def plain(make_home):
    home = make_home()
    return [result.image for result in home.generate_many(PROMPTS, seed=11, watermark=False)]


@pytest.fixture(scope="session")
def photos():
    return [Image.fromarray(getattr(skimage.data, name)()) for name in ("chelsea", "astronaut")]


@pytest.fixture
def postgresql():
    """The URL of a new, empty database."""
    if not SERVER:
        pytest.skip("SEALMARK_POSTGRESQL names no server")
    server, name = parse_url(SERVER), f"test_{uuid.uuid4().hex}"
    engine = sqlalchemy.create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield server.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.getfixturevalue("postgresql") if request.param == "postgresql" else None


def _outcome(status, out, err):
    lines = [json.loads(line) for line in out.splitlines() if line.startswith("{")]
    return SimpleNamespace(status=status, out=out, err=err, json=lines)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process."""

    def run(*arguments, home=None):
        if home is not None:
            monkeypatch.setenv("SEALMARK_HOME", str(getattr(home, "path", home)))
        capsys.readouterr()
        return _outcome(shell.main(list(map(str, arguments))), *capsys.readouterr())

    return run


@pytest.fixture
def process():
    """Run the installed command in a new process."""

    def run(*arguments, home=None, **variables):
        if home is not None:
            variables["SEALMARK_HOME"] = str(getattr(home, "path", home))
        command = [Path(sys.executable).with_name("sealmark"), *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        return _outcome(done.returncode, done.stdout, done.stderr)

    return run
