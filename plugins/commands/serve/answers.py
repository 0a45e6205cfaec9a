"""What the service says about an image, to a caller who may or may not see the details."""

from typing import Any

from pydantic import BaseModel, Field

from sealmark.core.io.images import Picture, saved
from sealmark.core.verdict import Decision, Finding, Verdict
from sealmark.core.verifying.decision import preview_of
from sealmark.plugins.lib.pages.heat import heat_map
from sealmark.plugins.lib.pages.rendering import data_uri, image_uri
from sealmark.plugins.lib.pages.wording import UNPROVEN

_DETAIL = "Null unless the caller may see details."
_DETAILS = ("log10_p", "angle", "layout_angle", "box", "seal_id", "geometry", "notes")
_MASK_SIDE = 1024


class Problem(BaseModel):
    error: str


class Findings(BaseModel):
    presence: Finding
    content: Finding
    region: Finding


class Attached(BaseModel):
    sentence: str
    facts: dict[str, Any]


class Answer(BaseModel):
    sha256: str = Field(description="Of the uploaded bytes.")
    verdict: Verdict
    sentence: str = Field(description="The verdict, in plain words.")
    unproven: str = Field(description="What the verdict does not prove.")
    findings: Findings
    coverage: float = Field(description="The share of the image's area that the verdict is about.")
    key_id: str | None
    receipt: str | None = Field(description="A tlog-proof, when the audit log is on.")
    attachments: dict[str, Attached] = Field(description="Such as `c2pa`. They decide nothing.")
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


def answer(decision: Decision, picture: Picture, details: bool, with_preview: bool) -> Answer:
    """Built up from what anyone may see, so that a new field of a decision is private at first."""
    facts, preview = decision.as_json(), preview_of(picture) if with_preview else None
    fields = {name: facts[name] for name in ("sha256", "verdict", "findings", "coverage", "key_id")}
    fields |= {
        "sentence": decision.verdict.sentence,
        "unproven": UNPROVEN[decision.verdict],
        "receipt": decision.receipt,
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
