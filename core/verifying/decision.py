"""From what the search found to a verdict, with its notes and evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from PIL import Image

from sealmark.core.io.images import Picture
from sealmark.core.profiles.loaded_key import ImageMeaning, LoadedKey, skip_note
from sealmark.core.roles import Accusation, Describer, Judgement, Lenient, Steerable
from sealmark.core.verdict import Decision, Effort, Evidence, Finding, Findings, Verdict
from sealmark.core.verifying.options import Options
from sealmark.core.verifying.trials import Match, Result

_PREVIEW_SIDE = 512
_UNJUDGED = Judgement(Finding.UNDECIDED, Finding.UNDECIDED)


@dataclass(frozen=True)
class Outcome:
    decision: Decision
    score: float
    """The detector's best score, found or not: unlike the p-value, it is never clipped."""
    judgement: Judgement | None = None
    """The detector's own words, for the self-check and for calibration."""


def conclude(
    picture: Picture, result: Result, keys: Sequence[LoadedKey], options: Options
) -> Outcome:
    steered = all(isinstance(one.stack.detector, Steerable) for one in keys)
    preview = preview_of(picture) if options.explain else None
    unmarked = Decision(
        path=picture.path,
        sha256=picture.sha256,
        verdict=Verdict.UNMARKED,
        findings=Findings(Finding.FAIL),
        log10_p=result.log10_p,
        fpr=options.fpr,
        effort=Effort(options.effort),
        keys_searched=tuple(one.key_id for one in keys),
        evidence=Evidence(picture.size, result.poses, steered, preview=preview),
        notes=tuple(skip_note(*skip) for skip in result.skipped.items()),
        attachments=picture.attachments,
        stages=result.stages,
        skipped=tuple(result.skipped),
    )
    if (match := result.match) is None:
        return Outcome(unmarked, result.score)

    # A part that could not run might have found fault, so less installed never vouches for more.
    judgement = match.judgement if match.judgement and not result.skipped else _UNJUDGED
    findings, note = _findings(match, judgement)
    verdict = findings.verdict(match.key.revoked)
    decision = replace(
        unmarked,
        verdict=verdict,
        findings=findings,
        ok=verdict == match.key.stack.detector.best_verdict and not result.skipped,
        angle=judgement.angle,
        key_id=match.key.key_id,
        seal_id=match.detection.seal_id,
        geometry=", ".join(match.trial.pose.describe()) or None,
        notes=(*unmarked.notes, note) if note else unmarked.notes,
        evidence=_with_match(unmarked.evidence, match, options.explain),
    )
    return Outcome(decision, result.score, match.judgement)


def _findings(match: Match, judgement: Judgement) -> tuple[Findings, str | None]:
    """The findings that the verdict rests on, and any note that they need."""
    findings = Findings(Finding.PASS, judgement.content, judgement.region)
    verdict, detector = findings.verdict(), match.key.stack.detector

    def rejudge(images: Sequence[Image.Image]) -> Iterator[Judgement]:
        for vector in match.key.stack.embed(images):
            meaning = ImageMeaning(match.key, vector.copy)
            yield detector.judge(match.key.sampler_key, match.view, meaning, match.detection)

    if verdict in (Verdict.FORGED, Verdict.TAMPERED) and isinstance(detector, Lenient):
        accusation = Accusation(findings, match.view.image, not match.trial.pose.whole, rejudge)
        return detector.excuse(accusation) or (findings, None)
    if verdict == Verdict.AUTHENTIC and judgement.suspect:
        # The content can't be vouched for if part of the picture may not be ours.
        return Findings(Finding.PASS), "The mark is weak in one region, though not clearly missing."
    if verdict == Verdict.AUTHENTIC and findings.region != Finding.PASS:
        return findings, "It could not be tested for a pasted region."
    return findings, None


def _with_match(evidence: Evidence, match: Match, explain: bool) -> Evidence:
    stack, judgement = match.key.stack, match.judgement or _UNJUDGED
    if explain and match.view.embeddings and isinstance(stack.embedder, Describer):
        evidence = replace(evidence, caption=stack.embedder.describe([match.view.image])[0])
    calibration = stack.profile.calibration
    return replace(
        evidence,
        pose=match.trial.pose,
        foreign=judgement.foreign,
        absence=judgement.absence,
        calibration=calibration.model_dump(exclude_none=True) if calibration else None,
    )


def preview_of(picture: Picture) -> Image.Image:
    scale = _PREVIEW_SIDE / max(picture.image.size)
    width, height = (max(1, round(side * scale)) for side in picture.image.size)
    return picture.image.resize((width, height), Image.Resampling.LANCZOS)
