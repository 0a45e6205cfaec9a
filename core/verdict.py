"""What verifying finds, and the verdict that follows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

import numpy as np
from PIL import Image

from sealmark.core.arrays import Floats, Mask
from sealmark.core.errors import ItemError
from sealmark.core.geometry.pose import Pose
from sealmark.core.io.images import Attachment


class Finding(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"
    UNSUPPORTED = "unsupported"


class Effort(StrEnum):
    """How far a search goes. Each includes those before it."""

    QUICK = "quick"
    NORMAL = "normal"
    THOROUGH = "thorough"

    def includes(self, other: "Effort") -> bool:
        order = list(Effort)
        return order.index(self) >= order.index(other)


class Verdict(StrEnum):
    UNMARKED = "unmarked"
    REVOKED = "revoked"
    TAMPERED = "tampered"
    FORGED = "forged"
    AUTHENTIC = "authentic"
    MARKED = "marked"

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]


_SENTENCES = {
    Verdict.UNMARKED: "No mark of ours was found.",
    Verdict.REVOKED: "It carries the mark of a key that was revoked.",
    Verdict.TAMPERED: "It carries our mark, but part of it was changed.",
    Verdict.FORGED: "It carries our mark, but the mark was made for different content.",
    Verdict.AUTHENTIC: "It carries our mark, and its content matches what was sealed.",
    Verdict.MARKED: "It carries our mark, but we can't vouch for its content.",
}


@dataclass(frozen=True)
class Findings:
    presence: Finding
    content: Finding = Finding.UNDECIDED
    region: Finding = Finding.UNDECIDED

    def verdict(self, revoked: bool = False) -> Verdict:
        """The first verdict that applies."""
        if self.presence != Finding.PASS:
            return Verdict.UNMARKED
        if revoked:
            return Verdict.REVOKED
        if self.region == Finding.FAIL:
            return Verdict.TAMPERED
        if self.content == Finding.FAIL:
            return Verdict.FORGED
        return Verdict.AUTHENTIC if self.content == Finding.PASS else Verdict.MARKED

    def as_json(self) -> dict[str, str]:
        return {name: str(finding) for name, finding in vars(self).items()}


@dataclass(frozen=True, eq=False)
class Evidence:
    """What lies behind a decision, for masks and reports."""

    size: tuple[int, int]
    """Of the upright image."""
    poses: int
    """How many were tried or screened."""
    searched: str
    """The kinds of copy that every key was searched for, as a phrase."""
    pose: Pose | None = None
    foreign: Mask | None = None
    absence: Floats | None = None
    calibration: Mapping[str, Any] | None = None
    """That table of the profile of the key that was found."""
    preview: Image.Image | None = None
    """This and `caption` are kept only when asked for."""
    caption: str | None = None
    likely_seal_id: str | None = None
    """The best reading of a mark that is too worn to be sure of. A record can confirm it."""
    pixels: str | None = None
    """The `pixel_digest` of a marked image, if that stands for all that the file shows."""

    def mask(self, size: tuple[int, int] | None = None) -> Image.Image | None:
        """White where the image is foreign, at `size` or the image's own."""
        return self._lay(self.foreign, size)

    def heat(self, size: tuple[int, int] | None = None) -> Image.Image | None:
        """Brighter where the mark should be and is not."""
        return self._lay(self.absence, size)

    def _lay(self, cells: Floats | Mask | None, size: tuple[int, int] | None) -> Image.Image | None:
        if cells is None or self.pose is None:
            return None
        levels = (255 * cells.astype(np.float32).clip(0, 1)).round().astype(np.uint8)
        return self.pose.project(Image.fromarray(levels), size or self.size)


@dataclass(frozen=True)
class SealRecord:
    """What was put on record when the image with this mark was sealed."""

    sealed_at: str
    """UTC, in ISO 8601."""
    owner: str | None
    model: str
    kind: Literal["created", "altered"]
    identical: bool
    """Whether these are the very pixels that were sealed."""
    manifest_id: str | None = None
    """Of the Content Credentials that are kept with it."""

    def as_json(self, with_owner: bool = True) -> dict[str, Any]:
        names = "sealed_at", *["owner"] * with_owner, "model", "kind", "identical"
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Decision:
    """The answer for one image."""

    path: str | None
    sha256: str
    """Of the file's bytes; for a PIL image, of its size and pixels."""
    verdict: Verdict
    findings: Findings
    log10_p: float
    """Bounds the chance of this much evidence without the mark, over the whole search."""
    fpr: float
    effort: Effort
    keys_searched: tuple[str, ...]
    evidence: Evidence = field(repr=False, compare=False)
    ok: bool = False
    """Whether the verdict is the best that its scheme can give."""
    angle: float | None = None
    """Degrees between the sealed and the present meaning."""
    layout_angle: float | None = None
    """The same for its layout, under a scheme that binds that."""
    coverage: float = 1.0
    """The share of the image's area that the verdict is about."""
    box: tuple[int, int, int, int] | None = None
    """Left, top, right and bottom of the marked picture, in pixels of the upright image."""
    key_id: str | None = None
    seal_id: str | None = None
    geometry: str | None = None
    """What had to be undone, such as "rotated 75 degrees anticlockwise"."""
    notes: tuple[str, ...] = ()
    record: SealRecord | None = None
    actor: str | None = None
    """Who asked, and under what `case` reference: the caller's own words, for the log."""
    case: str | None = None
    receipt: str | None = None
    """From the audit log, if it is on."""
    attachments: tuple[Attachment, ...] = field(default=(), compare=False)
    stages: tuple[str, ...] = ()
    """What ran on the image: each inverter's stages, and the embedder."""
    skipped: tuple[str, ...] = ()
    """The parts that it called for, and that could not run here."""

    def mask(self) -> Image.Image | None:
        """For a tampered image: a mask of its upright size, white where it is foreign."""
        return self.evidence.mask() if self.verdict == Verdict.TAMPERED else None

    def as_json(self) -> dict[str, Any]:
        own = {
            "path": self.path,
            "sha256": self.sha256,
            "verdict": str(self.verdict),
            "findings": self.findings.as_json(),
            "log10_p": round(self.log10_p, 2),
            "angle": None if self.angle is None else round(self.angle, 1),
            "layout_angle": None if self.layout_angle is None else round(self.layout_angle, 1),
            "coverage": round(self.coverage, 3),
            "box": self.box and list(self.box),
            "key_id": self.key_id,
            "seal_id": self.seal_id,
            "record": self.record and self.record.as_json(),
            "geometry": self.geometry,
            "notes": list(self.notes),
            "stages": list(self.stages),
        }
        return own | {a.name: dict(a.facts) for a in self.attachments if a.name not in own}


@dataclass(frozen=True)
class Failure:
    """An image in a batch that could not be read or computed. It has no verdict."""

    path: str | None
    error: ItemError

    def as_json(self) -> dict[str, Any]:
        return {"path": self.path, "error": str(self.error)}
