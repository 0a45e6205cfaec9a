"""Errors. Each message is one sentence that gives the bad value and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class SealmarkError(Exception):
    """The base of every error that Sealmark raises on purpose."""


class PluginError(SealmarkError):
    """A plugin can't be loaded, or breaks its role's contract."""


class UnavailableError(PluginError):
    """A part can't run in this installation, as when the extra with its libraries is missing."""


class ProfileError(SealmarkError):
    """A profile is malformed, or names parts that don't exist or don't fit together."""


class KeyringError(SealmarkError):
    """The keyring is missing or damaged, or the change asked for would lose a key."""


class NoKeyring(KeyringError):
    """The home has never had a key."""


class DamagedKeyring(KeyringError):
    """No passphrase or upgrade will open it."""


class ModelError(SealmarkError):
    """A model can't be fetched or loaded."""


class DriftError(SealmarkError):
    """A key's models no longer compute what they did, so its verdicts would be wrong."""


class RequestError(SealmarkError):
    """An argument is out of range."""


class CalibrationError(SealmarkError):
    """An embedder can't tell related images from unrelated ones on this model."""


class ItemError(SealmarkError):
    """One image failed. The rest of its batch can go on."""


class ImageError(ItemError):
    """An input is not a readable image."""


class ComputeError(ItemError):
    """A model or plugin gave values that are not finite."""


class SelfCheckError(ItemError):
    """No attempt at sealing gave an image that verifies."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise lacking(str(error.name), extra) from None


def lacking(package: str, extra: str) -> UnavailableError:
    return UnavailableError(
        f"this needs the package {package}; install Sealmark with the extra `{extra}`"
    )


def first_line(error: BaseException) -> str:
    """A library's error, cut to fit inside one of our sentences."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def choices(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"
