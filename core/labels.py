"""The names and references that callers attach to images and decisions."""

import unicodedata

from sealmark.core.errors import RequestError

MAX_LABEL_LENGTH = 256


def require_label(text: str, what: str) -> None:
    if not isinstance(text, str) or len(text) > MAX_LABEL_LENGTH or not text.isprintable():
        raise RequestError(
            f"the {what} is not one line of at most {MAX_LABEL_LENGTH} printable "
            "characters; shorten it"
        )


def checked_name(text: str, what: str) -> str:
    """In one spelling, so that the same name typed elsewhere finds it again."""
    require_label(text, what)
    if not (name := unicodedata.normalize("NFC", text).strip()):
        raise RequestError(f"the {what} is empty; give a name")
    return name
