"""The names and references that callers attach to images and decisions."""

import unicodedata

from sealmark.core.errors import RequestError

MAX_LABEL_LENGTH = 256
_CONTROLS = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


def is_inert(character: str) -> bool:
    """Whether it only stands for itself. Any space does, and so do the joiners of Persian and of
    emoji. One that ends a line, commands a terminal or turns the text around does not.
    """
    return character.isprintable() or not (
        unicodedata.category(character) in _CONTROLS
        or unicodedata.bidirectional(character) in _REORDERING
    )


def require_label(text: str, what: str) -> None:
    if not isinstance(text, str) or len(text) > MAX_LABEL_LENGTH:
        raise RequestError(
            f"the {what} is not text of at most {MAX_LABEL_LENGTH} characters; shorten it"
        )
    if controls := [character for character in text if not is_inert(character)]:
        raise RequestError(
            f"the {what} is not one line of plain text; "
            f"remove the character U+{ord(controls[0]):04X}"
        )


def checked_name(text: str, what: str) -> str:
    """In one spelling, so that the same name typed elsewhere finds it again."""
    require_label(text, what)
    if not (name := unicodedata.normalize("NFC", text).strip()):
        raise RequestError(f"the {what} is empty; give a name")
    return name
