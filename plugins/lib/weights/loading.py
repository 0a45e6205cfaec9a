"""Loads a model through its library, and turns the failures into one sentence."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from sealmark.core.errors import ModelError, SealmarkError, UnavailableError, first_line
from sealmark.plugins.lib.weights.libraries import require_libraries
from sealmark.plugins.lib.weights.memory import is_out_of_memory
from sealmark.plugins.lib.weights.quiet import quiet
from sealmark.plugins.lib.weights.source import WEIGHTS, ModelSource

T = TypeVar("T")
Build = Callable[[str, dict[str, Any]], T]
"""Given the name and options for `from_pretrained`. It asks for any small files before the weights,
so that a download which was cut short is not taken for a whole one.
"""

_NO_SECOND_COPY = "DISABLE_SAFETENSORS_CONVERSION"
_log = logging.getLogger(__name__)


class _Failed(ModelError):
    """A file may be missing."""


def load(source: ModelSource, build: Build[T]) -> T:
    """From the cache if it can be, without a word to the hub.

    The libraries prefer safetensors, and read any other checkpoint weights-only.
    """
    require_libraries()
    _log.info("Loading %s", source.location.rpartition(":")[2])
    try:
        name, options = source.arguments()
        if not source.needs_hub:
            return _built(source, partial(build, name), options)
        if any(path.suffix in WEIGHTS for path in source.on_disk.rglob("*")):
            with suppress(_Failed):  # by its folder: given its name, libraries ask the hub anyway
                return _built(source, partial(build, str(source.on_disk)), {})
        source.has_on_hub("config.json")  # raises at once if the hub is out of reach, or refuses
        _log.info("Downloading %s", source.location, extra={"aside": True})
        return _built(source, partial(build, name), options, downloading=True)
    finally:
        _log.info("")


def _built(
    source: ModelSource,
    build: Callable[[dict[str, Any]], T],
    options: dict[str, Any],
    downloading: bool = False,
) -> T:
    import torch

    # Constructors draw initial weights from the global generator, which is the caller's.
    with quiet(downloading), _one_copy(), torch.random.fork_rng(devices=[]):
        try:
            return build(options | {"trust_remote_code": False})
        except SealmarkError:
            raise
        except ImportError as error:
            raise UnavailableError(
                f"model {source.location} needs a library ({first_line(error)}); install it"
            ) from error
        except Exception as error:
            if is_out_of_memory(error):
                raise ModelError(
                    f"model {source.location} doesn't fit in the device's memory; free some, or "
                    "give Sealmark another device, such as cpu"
                ) from error
            is_transfer = downloading and isinstance(error, OSError) and error.errno is None
            remedy = "check the network, and try again" if is_transfer else "check its files"
            raise _Failed(
                f"model {source.location} can't be loaded ({first_line(error)}); {remedy}"
            ) from error


@contextmanager
def _one_copy() -> Iterator[None]:
    """Beside a `.bin` checkpoint, transformers would download a converted copy, and not use it."""
    theirs = os.environ.get(_NO_SECOND_COPY)
    os.environ[_NO_SECOND_COPY] = theirs or "1"
    try:
        yield
    finally:
        if theirs is None:
            del os.environ[_NO_SECOND_COPY]
