"""Where a model's weights are, and which revision of them."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path
from typing import Any

from sealmark.core.errors import ModelError, ProfileError, first_line
from sealmark.core.keys import encode_labels
from sealmark.core.profiles.pins import Pin
from sealmark.plugins.lib.weights.libraries import require_libraries
from sealmark.plugins.lib.weights.quiet import quiet_hub

_PACKAGE = "package:"
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?")
_MODEL_FILES = {".safetensors", ".bin", ".json", ".txt", ".model", ".jinja"}


class ModelSource:
    """A hub id, a folder, or "package:MODULE/FOLDER"; any of them with "@revision" or without."""

    def __init__(self, reference: str) -> None:
        self.location, self._revision = Pin.parse(reference)
        self.is_hub = False
        self._copy: Path | None = None
        if not self.location.startswith(_PACKAGE):
            path = Path(self.location).expanduser()
            hub_commit = self._revision and not self._revision.startswith("sha256:")
            if _HUB_ID.fullmatch(self.location) and (hub_commit or not path.is_dir()):
                self.is_hub = True
            else:
                self.location = str(path.absolute())

    def pin(self) -> str:
        """The reference with its revision, which is looked up only if it has none."""
        return str(self._pinned)

    def arguments(self) -> tuple[str, dict[str, Any]]:
        """The name and options for a `from_pretrained` of exactly these weights."""
        if self._copy:
            return str(self._copy), {}
        if self.is_hub:
            return self._pinned.location, {"revision": self._pinned.revision}
        if self._revision and self._digest != self._revision:
            raise ModelError(
                f"the model in {self._folder} has changed since it was pinned; restore its files"
            )
        return str(self._folder), {}

    def files(self) -> dict[str, Path]:
        if self._copy:
            return _model_files(self._copy)
        location, options = self.arguments()
        return _model_files(
            self._snapshot(location, options["revision"]) if self.is_hub else self._folder
        )

    def load_from(self, folder: Path) -> None:
        self._copy = folder

    def read_json(self, name: str) -> dict[str, Any]:
        """One of the model's configuration files; empty if it has none of that name."""
        location, options = self.arguments()
        if self.is_hub and not self._copy:
            try:
                path = self._download(location, name, options["revision"])
            except ModelError as error:
                if _is_not_found(error):
                    return {}
                raise
        elif not (path := Path(location, name)).is_file():
            return {}
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise self.failure(error) from error

    def failure(self, error: Exception) -> ModelError:
        remedy = "check the network and your access to it, or use a local copy"
        return ModelError(
            f"model {self.location} can't be loaded ({first_line(error)}); "
            f"{remedy if self.is_hub else 'check its files'}"
        )

    @cached_property
    def _pinned(self) -> Pin:
        if self._revision:
            return Pin(self.location, self._revision)
        if not self.is_hub:
            return Pin(self.location, self._digest)
        repository, _, branch = self.location.partition("@")
        return Pin(repository, self._snapshot(repository, branch or None).name)

    def _snapshot(self, repository: str, revision: str | None) -> Path:
        """The hub cache's folder for a revision. It is named for its commit."""
        for name in ("config.json", "model_index.json", "modules.json"):
            with suppress(ModelError):
                return self._download(repository, name, revision).parent
        raise self.unreachable()

    def _download(self, repository: str, name: str, revision: str | None) -> Path:
        require_libraries()
        from huggingface_hub import hf_hub_download

        try:
            with quiet_hub():
                return Path(hf_hub_download(repository, name, revision=revision))
        except Exception as error:
            raise self.unreachable() from error

    def unreachable(self) -> ModelError:
        return ModelError(
            f"model {self.location} is neither a folder here nor within reach on the hub; "
            "check its name, the network and your access to it, or use a local copy"
        )

    @cached_property
    def _folder(self) -> Path:
        folder = Path(self.location)
        if self.location.startswith(_PACKAGE):
            module, _, inner = self.location.removeprefix(_PACKAGE).partition("/")
            try:
                folder = Path(str(files(module) / inner))
            except ImportError:
                raise ProfileError(f"model {self.location} needs {module}; install it") from None
        if not folder.is_dir():
            raise ProfileError(f"there is no model folder {folder}; correct the path")
        return folder

    @cached_property
    def _digest(self) -> str:
        total = hashlib.sha256()
        try:
            for name, path in _model_files(self._folder).items():
                with path.open("rb") as file:
                    total.update(encode_labels(name, hashlib.file_digest(file, "sha256").digest()))
        except OSError as error:
            raise self.failure(error) from error
        return f"sha256:{total.hexdigest()}"


def _model_files(folder: Path) -> dict[str, Path]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix in _MODEL_FILES)
    visible = (path.as_posix() for path in paths if not any(p[0] == "." for p in path.parts))
    return {name: folder / name for name in sorted(visible)}


def _is_not_found(error: BaseException | None) -> bool:
    if error is None:
        return False
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status == HTTPStatus.NOT_FOUND or _is_not_found(error.__cause__)
