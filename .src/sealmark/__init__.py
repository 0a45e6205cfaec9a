"""Watermarks for generated images that are tied to the image's meaning.

home = sealmark.load()
sealed = home.generate("a red dress on grass", seed=1)
home.verify(sealed.image).verdict  # "authentic"
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

# In a checkout, core, registry and plugins are links to the folders at its root. On Windows and in
# an unpacked sdist those links are absent, so the root itself is searched.
if not Path(__file__).with_name("core").is_dir():
    __path__.append(str(Path(__file__).parents[2]))

from sealmark.core.errors import SealmarkError
from sealmark.core.hookspecs import hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike

    from sealmark.core.home import Home

__all__ = ["SealmarkError", "hookimpl", "load"]


def load(
    path: str | PathLike[str] | None = None,
    *,
    device: str | None = None,
    dtype: str | None = None,
    plugins: Iterable[object] = (),
    passphrase: str | None = None,
) -> Home:
    """Open a home. Models load when they are first needed.

    Args:
        path: The home; by default `SEALMARK_HOME`, else the platform's user data folder.
        device: A torch device; by default the best one present.
        dtype: "float32", "float16" or "bfloat16", for the denoiser; by default 16 bits on CUDA.
        plugins: Modules or objects with hook implementations, beside the installed ones.
        passphrase: For an encrypted keyring; by default `SEALMARK_PASSPHRASE`.
    """
    # Imported here so that `sealmark --help` and a plugin's `import sealmark` stay instant.
    from sealmark.core.discovery import load_plugins
    from sealmark.registry.store import Store
    from sealmark.registry.vault import from_environment

    return Store(path, load_plugins(plugins), from_environment(passphrase)).open(device, dtype)
