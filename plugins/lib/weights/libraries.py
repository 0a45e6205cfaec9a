"""The model libraries, which come with the extra `models`."""

from functools import cache
from importlib.util import find_spec

from sealmark.core.errors import lacking, needing_extra

_EXTRA = "models"
_LIBRARIES = ("torch", "diffusers", "transformers", "sentence_transformers", "huggingface_hub")


@cache
def require_libraries() -> None:
    """Raises `UnavailableError` unless all are installed. It imports none of them."""
    with needing_extra(_EXTRA):
        for name in _LIBRARIES:
            if find_spec(name) is None:
                raise lacking(name, _EXTRA)
