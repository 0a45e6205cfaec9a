"""A generated image, and what is known about its making."""

from dataclasses import dataclass, field
from typing import NamedTuple

from PIL.Image import Image

from sealmark.core.io.images import saved
from sealmark.core.verdict import Verdict


class Origin(NamedTuple):
    """What only the caller knows about an image."""

    owner: str | None = None
    altered: bool = False
    """Whether the model started from another image, as in image-to-image and inpainting."""

    @property
    def nonce_input(self) -> bytes:
        """So that one seed and prompt give each owner a mark of their own."""
        return b"" if self.owner is None else b"owner " + self.owner.encode()


UNKNOWN_ORIGIN = Origin()


class Manifest(NamedTuple):
    """Signed metadata, to be kept with the record and given back to a copy that has lost it."""

    id: str
    data: bytes


class SignedFile(NamedTuple):
    png: bytes
    manifest: Manifest


@dataclass(frozen=True)
class Sealed:
    """A generated image. Without a watermark, `key_id`, `seal_id` and `verdict` are None."""

    image: Image = field(repr=False)
    png: bytes = field(repr=False)
    """The very bytes that the self-check read."""
    prompt: str | None
    seed: int | None
    attempts: int = 1
    """Which attempt made it."""
    key_id: str | None = None
    seal_id: str | None = None
    verdict: Verdict | None = None
    """What the self-check said: the scheme's best verdict, or `marked` if the mark is weak."""
    owner: str | None = None
    altered: bool = False
    manifest: Manifest | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        image: Image,
        prompt: str | None,
        seed: int | None,
        attempts: int = 1,
        key_id: str | None = None,
        seal_id: str | None = None,
    ) -> "Sealed":
        return cls(image, saved(image, "PNG"), prompt or None, seed, attempts, key_id, seal_id)
