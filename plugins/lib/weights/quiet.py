"""Silences the model libraries' warnings and loading bars, and puts their settings back."""

import importlib
import logging
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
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


class _Bars:
    """One library's progress bars. Inside our calls, they show only while downloading, and only if
    the user had them on before the outermost call.
    """

    def __init__(self) -> None:
        self._theirs: bool | None = None

    @contextmanager
    def __call__(
        self, are_on: bool, switch: Callable[[bool], object], downloading: bool
    ) -> Iterator[None]:
        outer = self._theirs
        self._theirs = are_on if outer is None else outer
        if (wanted := downloading and self._theirs) != are_on:
            switch(wanted)
        try:
            yield
        finally:
            self._theirs = outer
            if wanted != are_on:
                switch(are_on)


_BARS: dict[str, _Bars] = defaultdict(_Bars)


def _bars_of(library: ModuleType, downloading: bool) -> AbstractContextManager[None]:
    def switch(on: bool) -> None:
        (library.enable_progress_bar if on else library.disable_progress_bar)()

    return _BARS[library.__name__](library.is_progress_bar_enabled(), switch, downloading)


def _hub_bars(downloading: bool) -> AbstractContextManager[None]:
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    def switch(on: bool) -> None:
        (enable_progress_bars if on else disable_progress_bars)()

    return _BARS["hub"](not are_progress_bars_disabled(), switch, downloading)


@contextmanager
def quiet_hub(downloading: bool = False) -> Iterator[None]:
    require_libraries()
    importlib.import_module("huggingface_hub.utils")  # which sets its logger's level
    with (
        _ONE_AT_A_TIME,
        warnings.catch_warnings(action="ignore"),
        _muted("huggingface_hub"),
        _hub_bars(downloading),
    ):
        yield


@contextmanager
def quiet(downloading: bool = False) -> Iterator[None]:
    with quiet_hub(downloading):
        # Importing a library sets its logger's level, so each is muted after its import.
        from transformers.utils import logging as transformers

        with _muted("transformers"), _bars_of(transformers, downloading):
            from diffusers.utils import logging as diffusers

            with (
                _muted("diffusers"),
                _muted("sentence_transformers"),
                _bars_of(diffusers, downloading),
            ):
                yield
