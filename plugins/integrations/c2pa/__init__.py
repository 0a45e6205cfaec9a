"""Content Credentials (C2PA): signs generated files, and reports the manifests of verified ones."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

from sealmark.core.errors import needing_extra
from sealmark.core.hookspecs import Register, hookimpl

if TYPE_CHECKING:
    from pathlib import Path

    from sealmark.core.io.images import Attachment
    from sealmark.core.sealing.sealed import Sealed, SignedFile


@hookimpl
def register_commands(register: Register) -> None:
    register("c2pa", f"{__name__}.commands:c2pa", "Sign images with Content Credentials")


@hookimpl
def finish_file(folder: Path, sealed: Sealed) -> SignedFile | None:
    from sealmark.plugins.integrations.c2pa.settings import Settings

    if (signer := Settings.read(folder).signer) is None:
        return None
    with needing_extra("c2pa"):
        from sealmark.plugins.integrations.c2pa.signing import sign
    return sign(sealed, signer)


@hookimpl
def inspect_file(folder: Path, data: bytes) -> Attachment | None:
    # Most files have neither a manifest nor a pointer to one, and then the library isn't loaded.
    if not (b"jumb" in data or b"provenance" in data) or find_spec("c2pa") is None:
        return None
    from sealmark.plugins.integrations.c2pa.reading import read_manifest
    from sealmark.plugins.integrations.c2pa.settings import Settings

    return read_manifest(data, Settings.read(folder).anchors)
