"""From what the search found to a verdict, with its notes and evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from PIL import Image

from sealmark.core.geometry.coverage import Coverage
from sealmark.core.io.images import Picture, pixel_digest
from sealmark.core.profiles.loaded_key import EMBEDDER, ImageMeaning, LoadedKey, skip_note
from sealmark.core.roles import Accusation, Describer, Judgement, Lenient
from sealmark.core.verdict import Decision, Effort, Evidence, Finding, Findings, Verdict
from sealmark.core.verifying.options import Options
from sealmark.core.verifying.rounds import searched_for
from sealmark.core.verifying.trials import Match, Result

_PREVIEW_SIDE = 512
_UNJUDGED = Judgement(Finding.UNDECIDED, Finding.UNDECIDED)
_NOTABLE_SHARE = 0.05
_ORIGINAL = "the original file, or the largest copy, with everything around the picture cut away"
_WHAT_TO_TRY = {
    Effort.QUICK: "If it may have been cropped, mirrored or framed, try the effort 'normal'.",
    Effort.NORMAL: f"Try {_ORIGINAL}. If it may have been rotated, try the effort 'thorough'.",
    Effort.THOROUGH: f"Try {_ORIGINAL}.",
}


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
    effort = Effort(options.effort)
    preview = preview_of(picture) if options.explain else None
    unmarked = Decision(
        path=picture.path,
        sha256=picture.sha256,
        verdict=Verdict.UNMARKED,
        findings=Findings(Finding.FAIL),
        log10_p=result.log10_p,
        fpr=options.fpr,
        effort=effort,
        keys_searched=tuple(one.key_id for one in keys),
        evidence=Evidence(picture.size, result.poses, searched_for(keys, effort), preview=preview),
        notes=tuple(skip_note(*skip) for skip in result.skipped.items()),
        attachments=picture.attachments,
        stages=result.stages,
        skipped=tuple(result.skipped),
    )
    frames = ["Only its first frame was examined."] * picture.other_frames
    if (match := result.match) is None:
        notes = (*unmarked.notes, *frames, _WHAT_TO_TRY[effort])
        return Outcome(replace(unmarked, notes=notes), result.score)

    judgement = _usable(match, result)
    findings, own_notes = _findings(match, judgement)
    coverage = Coverage.of(match.trial.pose, picture.image)
    unexamined = frames + [
        f"The marked picture is {coverage.share:.0%} of the image, and the rest was not examined."
    ] * (not coverage.plain_border)
    if unexamined and findings.content == Finding.PASS:
        findings = replace(findings, content=Finding.UNDECIDED)
    verdict = findings.verdict(match.key.revoked)
    if verdict == Verdict.AUTHENTIC and match.key.stack.layout is None:
        own_notes.append("Only its meaning was checked, since this key's scheme binds no layout.")
    is_best = verdict == match.key.stack.detector.best_verdict
    decision = replace(
        unmarked,
        verdict=verdict,
        findings=findings,
        ok=is_best and not result.skipped and not unexamined,
        angle=judgement.angle,
        layout_angle=judgement.layout_angle,
        coverage=coverage.share,
        box=coverage.box.scaled(*picture.size).rounded(),
        key_id=match.key.key_id,
        seal_id=match.detection.seal_id,
        geometry=", ".join(match.trial.pose.describe(coverage.plain_border)) or None,
        notes=(*unmarked.notes, *unexamined, *own_notes),
        evidence=_with_match(unmarked.evidence, picture, match, options.explain),
    )
    return Outcome(decision, result.score, match.judgement)


def _usable(match: Match, result: Result) -> Judgement:
    """A part that could not run might have found fault, so less installed never vouches for more.

    A judgement that was made without the embedder has allowed for that already.
    """
    if match.judgement is None or result.skipped.keys() - {EMBEDDER}:
        return _UNJUDGED
    return match.judgement


def _findings(match: Match, judgement: Judgement) -> tuple[Findings, list[str]]:
    """The findings that the verdict rests on, and the notes that they need."""
    findings = Findings(Finding.PASS, judgement.content, judgement.region)
    verdict, detector = findings.verdict(), match.key.stack.detector
    notes = list(judgement.notes)

    def rejudge(images: Sequence[Image.Image]) -> Iterator[Judgement]:
        for image, vector in zip(images, match.key.stack.embed(images), strict=True):
            meaning = ImageMeaning(match.key, vector.copy, image)
            yield detector.judge(match.key.sampler_key, match.view, meaning, match.detection)

    if verdict in (Verdict.AUTHENTIC, Verdict.MARKED) and match.trial.restored:
        return replace(findings, content=Finding.UNDECIDED), [match.trial.restored]
    if verdict in (Verdict.FORGED, Verdict.TAMPERED) and isinstance(detector, Lenient):
        accusation = Accusation(findings, match.view.image, not match.trial.pose.whole, rejudge)
        if excuse := detector.excuse(accusation):
            return excuse[0], [*notes, excuse[1]]
    elif verdict == Verdict.AUTHENTIC and judgement.suspect:
        # The content can't be vouched for if part of the picture may not be ours.
        return Findings(Finding.PASS), [
            *notes,
            "One region shows too little of the mark, or may have been changed.",
        ]
    elif verdict == Verdict.AUTHENTIC and findings.region != Finding.PASS:
        notes.append("It could not be tested for a pasted region.")
    elif findings.region == Finding.PASS and judgement.untested >= _NOTABLE_SHARE:
        notes.append(f"{judgement.untested:.0%} of it is too plain to be tested for the mark.")
    return findings, notes


def _with_match(evidence: Evidence, picture: Picture, match: Match, explain: bool) -> Evidence:
    stack, judgement = match.key.stack, match.judgement or _UNJUDGED
    if explain and match.view.embeddings and isinstance(stack.embedder, Describer):
        evidence = replace(evidence, caption=stack.embedder.describe([match.view.image])[0])
    calibration = stack.profile.calibration
    is_whole = picture.image.size == picture.size and not picture.other_frames
    return replace(
        evidence,
        pixels=pixel_digest(picture.image) if is_whole else None,
        likely_seal_id=match.detection.likely_seal_id,
        pose=match.trial.pose,
        foreign=judgement.foreign,
        absence=judgement.absence,
        calibration=calibration.model_dump(exclude_none=True) if calibration else None,
    )


def preview_of(picture: Picture) -> Image.Image:
    scale = _PREVIEW_SIDE / max(picture.image.size)
    width, height = (max(1, round(side * scale)) for side in picture.image.size)
    return picture.image.resize((width, height), Image.Resampling.LANCZOS)
