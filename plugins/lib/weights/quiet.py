"""Silences the model libraries' warnings and loading bars, and puts their settings back."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from sealmark.plugins.lib.weights.libraries import require_libraries

_ONE_AT_A_TIME = threading.RLock()
"""These settings are global, and our models and tokenizers keep state, so threads take turns."""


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
def _no_bars(library: ModuleType) -> Iterator[None]:
    enabled = library.is_progress_bar_enabled()
    library.disable_progress_bar()
    try:
        yield
    finally:
        if enabled:
            library.enable_progress_bar()


@contextmanager
def quiet_hub() -> Iterator[None]:
    require_libraries()
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"), _muted("huggingface_hub"):
        disabled = are_progress_bars_disabled()
        disable_progress_bars()
        try:
            yield
        finally:
            if not disabled:
                enable_progress_bars()


@contextmanager
def quiet() -> Iterator[None]:
    with quiet_hub():
        # Importing a library sets its logger's level, so each is muted after its import.
        from transformers.utils import logging as transformers

        with _muted("transformers"), _no_bars(transformers):
            from diffusers.utils import logging as diffusers

            with _muted("diffusers"), _muted("sentence_transformers"), _no_bars(diffusers):
                yield
