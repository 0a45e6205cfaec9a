"""Names the code behind a result, so that an edited plugin or a new library is measured afresh."""

import hashlib
import inspect
import sys
from importlib.metadata import version
from pathlib import Path

from sealmark.core.catalog import Registration

_LIBRARIES = ("sealmark", "torch", "diffusers", "transformers", "sentence-transformers", "pillow")


def software() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def source_digest(registration: Registration) -> str | None:
    """Of an outside plugin's Python files. Sealmark's version stands for its own."""
    module = inspect.getmodule(registration.load())
    top = sys.modules.get(module.__name__.partition(".")[0]) if module else None
    if top is None or top.__name__ == "sealmark":
        return None
    files = [path for folder in getattr(top, "__path__", ()) for path in Path(folder).rglob("*.py")]
    total = hashlib.sha256()
    for path in sorted(files) or [Path(getattr(top, "__file__", None) or "")]:
        total.update(path.read_bytes() if path.is_file() else b"")
    return total.hexdigest()
