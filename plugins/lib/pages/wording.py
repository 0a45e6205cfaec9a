"""A decision, in words for someone who has never heard of watermarks."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sealmark.core.verdict import Decision, Verdict

LABELS = {
    Verdict.FORGED: "Copied watermark",
    Verdict.TAMPERED: "Made by AI, then changed",
    Verdict.REVOKED: "Withdrawn watermark",
    Verdict.MARKED: "AI watermark found",
    Verdict.AUTHENTIC: "Made by AI",
    Verdict.UNMARKED: "No watermark found",
}
"""The word "authentic" is avoided, since a reader takes it for "a real photograph"."""


_ALTERED, _LABELLED = "Altered by AI", "Labelled as AI"
NO_ANSWER = "No answer"
WORST_FIRST = [
    *(LABELS[verdict] for verdict in (Verdict.FORGED, Verdict.TAMPERED, Verdict.REVOKED)),
    *(NO_ANSWER, LABELS[Verdict.MARKED], _ALTERED, LABELS[Verdict.AUTHENTIC], _LABELLED),
    LABELS[Verdict.UNMARKED],
]

UNPROVEN = {
    Verdict.AUTHENTIC: (
        "That no pixel was changed since. Small edits go unseen, and a "
        "stolen mark can pass on a picture that closely resembles the original."
    ),
    Verdict.MARKED: (
        "That the picture shows what was generated. A mark can be copied onto other content, and "
        "here that could not be ruled in or out, or not all of the file could be judged."
    ),
    Verdict.TAMPERED: (
        "Who changed it, or why. A caption, a sticker or a logo counts as a change too, "
        "and the outline is approximate."
    ),
    Verdict.FORGED: (
        "Who made it, or that they meant to deceive. A very heavy edit can change a picture "
        "this much."
    ),
    Verdict.REVOKED: "Who put the watermark there. Anyone who held the withdrawn key could have.",
    Verdict.UNMARKED: (
        "That a person made it. Other AI models leave no such watermark, and "
        "heavy editing can remove one. Try the original file, or the largest copy that you have."
    ),
}

Basis = Literal["watermark", "metadata", "none"]
_BASES: dict[Basis, str] = {
    "watermark": (
        "This answer rests on a watermark: an invisible pattern in the pixels, which the AI model "
        "left there. It does not depend on the file's metadata."
    ),
    "metadata": (
        "This answer rests on metadata: a label stored in the file, beside the pixels. Labels are "
        "easily removed, and only as good as whoever signed them."
    ),
    "none": "The pixels were searched for a watermark: an invisible pattern that the model leaves.",
}


@dataclass(frozen=True)
class Plain:
    label: str
    headline: str
    explanation: str
    basis: Basis
    unproven: str

    @property
    def rests_on(self) -> str:
        return _BASES[self.basis]


def in_plain_words(decision: Decision, provider: str | None) -> Plain:
    """It gives away no score, so anyone may see it."""
    model = f"{provider}'s AI model" if provider else "this provider's AI model"
    verdict, record = decision.verdict, decision.record
    label, unproven = LABELS[verdict], UNPROVEN[verdict]
    if verdict == Verdict.UNMARKED:
        if any(attached.facts.get("generated") is True for attached in decision.attachments):
            headline = (
                f"The file's metadata says that AI made it. No watermark of {model} was found."
            )
            return Plain(_LABELLED, headline, "", "metadata", unproven)
        headline = f"No watermark of {model} was found. This proves nothing about how it was made."
        return Plain(label, headline, "", "none", unproven)

    verb = "altered" if record and record.kind == "altered" else "made"
    made = f"{verb} by {model}" + (f" on {_day(record.sealed_at)}" if record else "")
    opening, identical = made[0].upper() + made[1:], bool(record and record.identical)
    headline, explanation = {
        Verdict.AUTHENTIC: (f"{opening}.", "The picture matches the one that the model produced."),
        Verdict.TAMPERED: (
            f"{opening}, and changed afterwards.",
            "Part of it was replaced or covered.",
        ),
        Verdict.MARKED: (
            f"Carries the watermark of a picture {made}.",
            "It could not be confirmed that all of this image is that picture.",
        ),
        Verdict.FORGED: (
            f"Carries a watermark that belongs to another picture, {made}.",
            "The watermark doesn't fit this image, so it says nothing about who made this one.",
        ),
        Verdict.REVOKED: (
            f"Carries a watermark of {model} that can no longer be trusted.",
            "The secret key behind it was withdrawn, and this exact image is not on record.",
        ),
    }[verdict]
    if identical:
        label, headline = LABELS[Verdict.AUTHENTIC], f"{opening}."
        explanation = "Every pixel is as it was recorded then" + (
            ", before the watermark's key was withdrawn." if verdict == Verdict.REVOKED else "."
        )
        unproven = "Who has passed it on since, or why."
    if verb == "altered" and label == LABELS[Verdict.AUTHENTIC]:
        label = _ALTERED
    return Plain(
        label, headline, " ".join([explanation, *_asides(decision)]), "watermark", unproven
    )


def _asides(decision: Decision) -> list[str]:
    record, pose = decision.record, decision.evidence.pose
    asides = {
        "The model started from another image, which may have been anything.": record
        and record.kind == "altered",
        "It was cropped, so part of the picture is missing.": pose and not pose.whole,
        "The AI picture fills only part of this image.": decision.coverage < 0.9,
        "No date was found on record.": not record and decision.verdict != Verdict.REVOKED,
    }
    return [sentence for sentence, applies in asides.items() if applies]


def _day(timestamp: str) -> str:
    time = datetime.fromisoformat(timestamp)
    return f"{time.day} {time:%B %Y}"
