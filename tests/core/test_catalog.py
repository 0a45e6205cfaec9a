from importlib.metadata import EntryPoint

import pytest

import sealmark
from sealmark.core import discovery
from sealmark.core.discovery import load_plugins
from sealmark.core.errors import PluginError


class Clash:
    @sealmark.hookimpl
    def register_hashers(self, register):
        register("simhash", object)


class Misspelt:
    @sealmark.hookimpl
    def register_embeders(self, register):
        pass


class WrongArgument:
    @sealmark.hookimpl
    def register_embedders(self, registry):
        pass


class Crashes:
    @sealmark.hookimpl
    def register_embedders(self, register):
        raise RuntimeError("no licence")


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Clash, "sealmark.plugins.hashers and Clash both register the hasher 'simhash'"),
        (Misspelt, "Misspelt.*unknown hook 'register_embeders'"),
        (WrongArgument, "WrongArgument.*registry"),
        (Crashes, "Crashes failed in register_embedders.*no licence"),
    ],
)
def test_a_faulty_plugin_is_named(plugin, message):
    with pytest.raises(PluginError, match=message):
        load_plugins([plugin()])


def test_a_plugin_that_fails_to_import_is_named(monkeypatch, cli):
    point = EntryPoint("broken", "no_such_module", "sealmark")
    monkeypatch.setattr(discovery, "entry_points", lambda group: [point])
    result = cli("plugins")
    assert result.status == 2
    assert "plugin no_such_module failed to load" in result.err


def test_an_installed_package_is_discovered(tmp_path, monkeypatch, cli):
    (tmp_path / "thumbs-1.dist-info").mkdir()
    (tmp_path / "thumbs-1.dist-info/METADATA").write_text("Name: thumbs\nVersion: 1\n")
    (tmp_path / "thumbs-1.dist-info/entry_points.txt").write_text("[sealmark]\nthumbs = thumbs\n")
    (tmp_path / "thumbs.py").write_text(
        "import sealmark\n@sealmark.hookimpl\n"
        "def register_embedders(register): register('thumbnail', lambda side=4: None, 'Tiny')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert "Tiny (from thumbs)" in cli("plugins").out


class Outsider:
    @sealmark.hookimpl
    def register_embedders(self, register):
        register("hollow", lambda: object())


def test_a_role_that_lacks_a_method_is_refused(make_home):
    with pytest.raises(PluginError, match="embedder 'hollow' of plugin Outsider lacks embed"):
        make_home(settings=["embedder.name=hollow"], plugins=[Outsider()])
