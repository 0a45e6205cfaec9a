"""Silences the model libraries' warnings and loading bars, and puts their settings back."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Generic, TypeVar, cast

from sealmark.plugins.lib.weights.libraries import require_libraries

T = TypeVar("T")
_ONE_AT_A_TIME = threading.RLock()
"""These settings are global, and our models and tokenizers keep state, so threads take turns."""


class loaded_once(Generic[T]):
    """A `cached_property` under that same lock, so that threads neither load a model twice nor
    wait for each other's locks in a circle.
    """

    def __init__(self, load: Callable[[Any], T]) -> None:
        self._load, self.__doc__ = load, load.__doc__

    def __get__(self, owner: Any, _: object = None) -> T:
        if owner is None:
            return cast(T, self)
        with _ONE_AT_A_TIME:
            if (name := self._load.__name__) not in vars(owner):
                vars(owner)[name] = self._load(owner)
            return cast(T, vars(owner)[name])


@contextmanager
def _muted(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _no_bars(library: ModuleType, unless: bool) -> Iterator[None]:
    enabled = library.is_progress_bar_enabled() and not unless
    if enabled:
        library.disable_progress_bar()
    try:
        yield
    finally:
        if enabled:
            library.enable_progress_bar()


@contextmanager
def quiet_hub(bars: bool = False) -> Iterator[None]:
    require_libraries()
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"), _muted("huggingface_hub"):
        disabled = are_progress_bars_disabled()
        if not bars:
            disable_progress_bars()
        try:
            yield
        finally:
            if not disabled:
                enable_progress_bars()


@contextmanager
def quiet(downloading: bool = False) -> Iterator[None]:
    """While `downloading`, the bars stay."""
    with quiet_hub(downloading):
        # Importing a library sets its logger's level, so each is muted after its import.
        from transformers.utils import logging as transformers

        with _muted("transformers"), _no_bars(transformers, downloading):
            from diffusers.utils import logging as diffusers

            with (
                _muted("diffusers"),
                _muted("sentence_transformers"),
                _no_bars(diffusers, downloading),
            ):
                yield
