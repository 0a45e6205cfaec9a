"""Where a model's weights are, and which revision of them."""

import json
import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from sealmark.core.errors import ModelError, ProfileError, first_line
from sealmark.core.profiles.pins import Pin
from sealmark.plugins.lib.weights import hub
from sealmark.plugins.lib.weights.digests import folder_digest, model_files
from sealmark.plugins.lib.weights.quiet import loaded_once

_PACKAGE = "package:"
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?")
WEIGHTS = ".safetensors", ".bin"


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

    @property
    def needs_hub(self) -> bool:
        return self.is_hub and not self._copy

    @property
    def on_disk(self) -> Path:
        """Its folder. For a model on the hub, that holds only what has been downloaded."""
        if self.needs_hub:
            return hub.cached_folder(self._pinned.location, str(self._pinned.revision))
        return self._copy or self._folder

    def has_on_hub(self, name: str) -> bool:
        return hub.has_file(self._pinned.location, name, self._pinned.revision)

    def files(self) -> dict[str, Path]:
        self.arguments()  # refuses a folder that has changed
        if self.needs_hub and not self.on_disk.is_dir():
            self._snapshot(*self._pinned)
        return model_files(self.on_disk)

    def variant(self, part: str, half: bool) -> str | None:
        """For a part of a diffusers pipeline: "fp16" where those files are wanted, or are all that
        there is. Any that are here already serve, before others are downloaded.
        """
        here = [path.name for path in self.on_disk.glob(f"{part}/*") if path.suffix in WEIGHTS]
        halves = sum(".fp16" in name for name in here)
        if here or not self.needs_hub:
            return "fp16" if halves and (half or halves == len(here)) else None
        stem = f"{part}/diffusion_pytorch_model"
        if not half and self.has_on_hub(f"{stem}.safetensors"):
            return None
        return "fp16" if self.has_on_hub(f"{stem}.fp16.safetensors") else None

    def load_from(self, folder: Path) -> None:
        self._copy = folder

    def file(self, name: str) -> Path | None:
        """One of the model's files, downloaded if need be; None if it has none of that name."""
        location, options = self.arguments()
        if not self.needs_hub:
            return path if (path := Path(location, name)).is_file() else None
        with suppress(hub.NoSuchFile):
            return hub.download(location, name, options["revision"])
        return None

    def read_json(self, name: str) -> dict[str, Any]:
        """One of the model's configuration files; empty if it has none of that name."""
        path = self.file(name)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (OSError, ValueError, TypeError) as error:
            raise self.failure(error) from error

    def failure(self, error: Exception) -> ModelError:
        return ModelError(
            f"model {self.location} can't be read ({first_line(error)}); check its files"
        )

    @loaded_once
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
            with suppress(hub.NoSuchFile):
                return hub.download(repository, name, revision).parent
        raise hub.unreachable(self.location)

    @loaded_once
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

    @loaded_once
    def _digest(self) -> str:
        try:
            return folder_digest(self._folder)
        except OSError as error:
            raise self.failure(error) from error
