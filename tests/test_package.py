"""The package, as plugin authors and contributors meet it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sealmark import interfaces
from sealmark.core import roles

ROOT = Path(__file__).parents[1]


def test_every_role_type_is_public():
    own = {n for n, v in vars(roles).items() if getattr(v, "__module__", "") == roles.__name__}
    assert own <= set(interfaces.__all__)


@pytest.mark.parametrize("links", ["as text files", "absent"])
def test_a_checkout_without_symbolic_links_imports(tmp_path, links):
    """Git on Windows writes each link as a text file, and an sdist leaves them out."""
    package = tmp_path / ".src/sealmark"
    shutil.copytree(ROOT / ".src/sealmark", package, symlinks=True)
    for name in ("core", "registry", "plugins"):
        (package / name).unlink(missing_ok=True)
        if links == "as text files":
            (package / name).write_text(f"../../{name}")
        shutil.copytree(
            ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.safetensors")
        )
    program = "import sealmark.interfaces, sealmark.registry.store as store; print(store.__file__)"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=package.parent, text=True)
    assert Path(output.strip()) == tmp_path / "registry/store.py"
