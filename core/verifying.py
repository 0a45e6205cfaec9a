"""Verifying: search for the mark, then turn what was found into a decision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from PIL import Image

from sealmark.core import legibility
from sealmark.core.batches import isolating
from sealmark.core.effort import Effort
from sealmark.core.errors import ItemError
from sealmark.core.evidence import Evidence
from sealmark.core.images import Picture
from sealmark.core.roles import Describer, Judgement, Steerable
from sealmark.core.search import search
from sealmark.core.signet import Signet, skip_note
from sealmark.core.trials import Match, Result
from sealmark.core.verdict import Decision, Failure, Finding, Findings, Verdict

DEFAULT_FPR = 1e-6
_PREVIEW_SIDE = 512
_UNJUDGED = Judgement(Finding.UNDECIDED, Finding.UNDECIDED)


@dataclass(frozen=True)
class Outcome:
    decision: Decision
    score: float
    """The detector's best score, found or not: unlike the p-value, it is never clipped."""
    judgement: Judgement | None = None
    """The detector's own words, for the self-check and for calibration."""


def examine(
    signets: Sequence[Signet],
    pictures: Sequence[Picture],
    fpr: float = DEFAULT_FPR,
    effort: Effort = Effort.QUICK,
    explain: bool = False,
) -> list[Outcome]:
    """Decide about each picture, without announcing the decisions."""
    results = search(signets, [picture.image for picture in pictures], fpr, effort)
    steered = all(isinstance(signet.stack.detector, Steerable) for signet in signets)
    outcomes = []
    for picture, result in zip(pictures, results, strict=True):
        decision = Decision(
            path=picture.path,
            sha256=picture.sha256,
            verdict=Verdict.UNMARKED,
            findings=Findings(Finding.FAIL),
            log10_p=result.log10_p,
            fpr=fpr,
            effort=effort,
            keys_searched=tuple(signet.key_id for signet in signets),
            evidence=_evidence(picture, result, steered, explain),
            notes=tuple(skip_note(*skip) for skip in result.skipped.items()),
            attachments=picture.attachments,
            stages=result.stages,
            skipped=tuple(result.skipped),
        )
        if match := result.match:
            outcomes.append(Outcome(_decide(decision, match), result.score, match.judgement))
        else:
            outcomes.append(Outcome(decision, result.score))
    return outcomes


def decide(
    signets: Sequence[Signet],
    read: Sequence[Picture | Failure],
    fpr: float,
    effort: Effort,
    explain: bool = False,
) -> list[Decision | Failure]:
    """Like `examine`, except that an image which can't be computed fails alone."""

    def work(batch: Sequence[Picture]) -> list[Decision]:
        return [outcome.decision for outcome in examine(signets, batch, fpr, effort, explain)]

    outcomes = iter(isolating(work, [one for one in read if isinstance(one, Picture)]))
    results = (one if isinstance(one, Failure) else next(outcomes) for one in read)
    return [
        Failure(one.path, result) if isinstance(result, ItemError) else result
        for one, result in zip(read, results, strict=True)
    ]


def _decide(decision: Decision, hit: Match) -> Decision:
    # A part that could not run might have found fault, so less installed never vouches for more.
    judgement = hit.judgement if hit.judgement and not decision.skipped else _UNJUDGED
    findings = Findings(Finding.PASS, judgement.content, judgement.region)
    notes = list(decision.notes)
    if findings.region == Finding.FAIL and legibility.is_monochrome(hit.view.image):
        # Where the mark lay in the colour, it went with it. Nor may such an image pass.
        findings = Findings(Finding.PASS)
        notes.append("It has no colour of its own, so a gap in the mark proves nothing.")
    if findings.verdict() == Verdict.FORGED and (excuse := _excuse(hit)):
        findings = replace(findings, content=Finding.UNDECIDED)
        notes.append(f"{excuse}, so a change of meaning proves nothing.")
    if findings.verdict() == Verdict.AUTHENTIC and judgement.suspect:
        findings = Findings(Finding.PASS)  # the content can't be vouched for if part is not ours
        notes.append("The mark is weak in one region, though not clearly missing.")
    elif findings.verdict() == Verdict.AUTHENTIC and findings.region != Finding.PASS:
        notes.append("It could not be tested for a pasted region.")
    verdict = findings.verdict(hit.signet.revoked)
    return replace(
        decision,
        verdict=verdict,
        findings=findings,
        ok=verdict == hit.signet.stack.detector.best_verdict and not decision.skipped,
        angle=judgement.angle,
        key_id=hit.signet.key_id,
        seal_id=hit.sighting.seal_id,
        geometry=", ".join(hit.trial.pose.describe()) or None,
        notes=tuple(notes),
    )


def _excuse(hit: Match) -> str | None:
    """An innocent reason for the meaning to have moved. A false accusation is worse than a miss."""
    image, signet = hit.view.image, hit.signet
    if not hit.trial.pose.whole:
        return "Part of it is missing"
    if legibility.is_monochrome(image):
        return "It has no colour of its own"
    if legibility.is_overexposed(image):
        return "Much of it is white or overexposed"
    for vector in signet.stack.embed(legibility.restorations(image)):
        meaning = partial(signet.symbols, vector)
        judgement = signet.stack.detector.judge(signet.sampler_key, hit.view, meaning, hit.sighting)
        if judgement.content == Finding.PASS:
            return "It matches once its brightness or colour is restored"
    return None


def preview_of(picture: Picture) -> Image.Image:
    scale = _PREVIEW_SIDE / max(picture.image.size)
    width, height = (max(1, round(side * scale)) for side in picture.image.size)
    return picture.image.resize((width, height), Image.Resampling.LANCZOS)


def _evidence(picture: Picture, result: Result, steered: bool, explain: bool) -> Evidence:
    evidence = Evidence(picture.size, result.poses, steered)
    if explain:
        evidence = replace(evidence, preview=preview_of(picture))
    if (hit := result.match) is None:
        return evidence
    embedder = hit.signet.stack.embedder
    if explain and hit.view.embeddings and isinstance(embedder, Describer):
        evidence = replace(evidence, caption=embedder.describe([hit.view.image])[0])
    judgement = hit.judgement or _UNJUDGED
    return replace(
        evidence,
        pose=hit.trial.pose,
        foreign=judgement.foreign,
        absence=judgement.absence,
        calibration=hit.signet.stack.profile.calibration,
    )
