"""What the service says about an image, to a caller who may or may not see the details."""

from typing import Any, Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field
from scipy import ndimage

from sealmark.core.io.images import Picture, saved
from sealmark.core.verdict import Decision, Finding, Verdict
from sealmark.core.verifying.decision import preview_of
from sealmark.plugins.lib.pages.heat import heat_map
from sealmark.plugins.lib.pages.rendering import data_uri, image_uri
from sealmark.plugins.lib.pages.wording import Basis, in_plain_words

_DETAIL = "Null unless the caller's token allows details."
_DETAILS = ("log10_p", "angle", "layout_angle", "box", "seal_id", "geometry", "notes")
_MASK_SIDE = 1024
_OUTLINE_STEPS = 8


class Problem(BaseModel):
    error: str


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem} for status in statuses}


class About(BaseModel):
    provider: str | None
    public: bool = Field(description="Whether callers need no token.")


class Findings(BaseModel):
    presence: Finding
    content: Finding
    region: Finding


class Attached(BaseModel):
    sentence: str
    facts: dict[str, Any]


class Record(BaseModel):
    sealed_at: str = Field(description="UTC, in ISO 8601.")
    model: str
    kind: Literal["created", "altered"]
    identical: bool = Field(description="Whether these are the very pixels that were sealed.")


class OwnedRecord(Record):
    owner: str | None = Field(description="Only for a token that allows details.")


class Answer(BaseModel):
    sha256: str = Field(description="Of the uploaded bytes.")
    verdict: Verdict = Field(description="`authentic` means as generated, never a real photograph.")
    generated: bool = Field(description="Whether our mark is present. False proves nothing.")
    provider: str | None = Field(description="Whose mark this service looks for.")
    record: OwnedRecord | Record | None = Field(description="Of the sealing, if it was logged.")
    label: str = Field(description="The answer in a few words.")
    headline: str = Field(description="The answer in one line, for any reader.")
    explanation: str
    basis: Basis = Field(description="What the headline rests on.")
    rests_on: str = Field(description="The basis, in plain words.")
    sentence: str = Field(description="The verdict's definition.")
    unproven: str = Field(description="What the verdict does not prove.")
    findings: Findings
    coverage: float = Field(description="The share of the image's area that the verdict is about.")
    outline: list[list[float]] = Field(
        description="Boxes around what was changed: left, top, right and bottom, from 0 to 1, "
        "in eighths."
    )
    key_id: str | None
    receipt: str | None = Field(description="A tlog-proof, when the audit log is on.")
    manifest_id: str | None = Field(description="Of the Content Credentials kept with its record.")
    c2pa: dict[str, Any] | None = Field(description="The Content Credentials in the file itself.")
    attachments: dict[str, Attached] = Field(description="All metadata that plugins read.")
    preview: str | None = Field(None, description="If asked for: the image as read, as a data URI.")
    log10_p: float | None = Field(None, description=_DETAIL)
    angle: float | None = Field(None, description=_DETAIL)
    layout_angle: float | None = Field(None, description=_DETAIL)
    box: list[int] | None = Field(None, description=f"Where the marked picture lies. {_DETAIL}")
    seal_id: str | None = Field(None, description=_DETAIL)
    geometry: str | None = Field(None, description=_DETAIL)
    notes: list[str] | None = Field(None, description=_DETAIL)
    mask: str | None = Field(None, description=f"A PNG data URI, white where foreign. {_DETAIL}")
    region: str | None = Field(None, description=f"The preview, with that outlined. {_DETAIL}")


def answer(
    decision: Decision, picture: Picture, provider: str | None, details: bool, with_preview: bool
) -> Answer:
    """Built up from what anyone may see, so that a new field of a decision is private at first."""
    facts, preview = decision.as_json(), preview_of(picture) if with_preview else None
    plain, record = in_plain_words(decision, provider), decision.record
    fields = {name: facts[name] for name in ("sha256", "verdict", "findings", "coverage", "key_id")}
    fields |= vars(plain) | {
        "generated": decision.verdict != Verdict.UNMARKED,
        "provider": provider,
        "record": record and record.as_json(with_owner=details),
        "rests_on": plain.rests_on,
        "sentence": decision.verdict.sentence,
        "outline": _outline(decision),
        "receipt": decision.receipt,
        "manifest_id": manifest_of(decision),
        "c2pa": facts.get("c2pa"),
        "attachments": {
            a.name: {"sentence": a.sentence, "facts": a.facts} for a in decision.attachments
        },
        "preview": preview and image_uri(preview),
    }
    if details:
        fields |= {name: facts[name] for name in _DETAILS}
    if details and decision.verdict == Verdict.TAMPERED:
        scale = min(1, _MASK_SIDE / max(picture.size))
        width, height = (max(1, round(scale * side)) for side in picture.size)
        mask = decision.evidence.mask((width, height))
        region = preview and heat_map(decision.evidence, preview, outlined=True)
        fields["mask"] = mask and data_uri(saved(mask, "PNG"), "image/png")
        fields["region"] = region and image_uri(region)
    return Answer.model_validate(fields)


def manifest_of(decision: Decision) -> str | None:
    """A doctored picture gets none, or it would gain the original's credentials."""
    is_doctored = decision.verdict in (Verdict.FORGED, Verdict.TAMPERED)
    return decision.record.manifest_id if decision.record and not is_doctored else None


def _outline(decision: Decision) -> list[list[float]]:
    """Too coarse to show a forger whether a small change has helped."""
    steps, side = _OUTLINE_STEPS, 16 * _OUTLINE_STEPS
    mask = decision.evidence.mask((side, side)) if decision.verdict == Verdict.TAMPERED else None
    if mask is None:
        return []
    shares = np.asarray(mask.resize((steps, steps), Image.Resampling.BOX))
    areas, _ = ndimage.label(shares > shares.max() / 3)
    return [
        [across.start / steps, down.start / steps, across.stop / steps, down.stop / steps]
        for down, across in ndimage.find_objects(areas)
    ]
