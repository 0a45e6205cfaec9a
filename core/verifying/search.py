"""The search for a mark over keys, poses and inverters, cheapest first.

The first inverter goes through the effort's rounds of poses, until it finds a mark. Where doubt is
left, each later inverter gets the best pose of every round. `budget.py` shares out the rate.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from PIL import Image

from sealmark.core.batches import grouped
from sealmark.core.errors import ItemError, UnavailableError
from sealmark.core.geometry.pose import WHOLE
from sealmark.core.profiles.inverters import ListedInverter
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.roles import Locator
from sealmark.core.verdict import Effort, Finding
from sealmark.core.verifying import placing, steering
from sealmark.core.verifying.budget import Budget
from sealmark.core.verifying.rounds import Round, round_count, rounds_for
from sealmark.core.verifying.trials import Match, Result, Trial, run_trials

_OVERSAMPLING = 3
_MOST_SPARE_PIXELS = 320


def search(
    keys: Sequence[LoadedKey], images: Sequence[Image.Image], fpr: float, effort: Effort
) -> list[Result]:
    side = max(max(size) for key in keys for size in key.stack.generator.sizes)
    enough = min(_OVERSAMPLING * side, side + _MOST_SPARE_PIXELS)
    reduced = cache(lambda index: _reduced(images[index], enough))
    budget = Budget(fpr, len(keys), round_count(effort))
    # Keys that agree in these share every estimate.
    groups = grouped(keys, lambda key: key.stack.estimates)
    results = [Result()] * len(images)
    leads: list[list[Trial]] = [[] for _ in groups]
    unavailable: dict[str, UnavailableError] = {}

    for number in range(round_count(effort)):
        for group, own_leads in zip(groups, leads, strict=True):
            current = rounds_for(group[0], effort)[number]
            # Screening leans on a layer that an attacker can remove, so it is not the last word.
            screened = number > 0 or effort == Effort.QUICK
            image_of = images.__getitem__ if current.full_size else reduced
            try:
                results, best = _try_round(
                    group, current, image_of, results, budget, effort, screened
                )
                own_leads += best
            except UnavailableError as error:
                unavailable[group[0].key_id] = error
    if unavailable and not all(result.match for result in results):
        # `unmarked` would be a guess. If other keys can be searched, only this image fails.
        key_id, reason = unavailable.popitem()
        kind = ItemError if len(unavailable) + 1 < len(groups) else UnavailableError
        raise kind(f"key {key_id[:8]} can't be searched: {reason}, or try `keys add-reader`")
    for group, own_leads in zip(groups, leads, strict=True):
        for place in range(1, len(group[0].stack.inverters)):
            if effort.includes(group[0].stack.inverters[place].from_effort):
                results = _try_later_inverter(group, place, own_leads, results)
    return results


def _try_round(
    keys: Sequence[LoadedKey],
    current: Round,
    image_of: Callable[[int], Image.Image],
    results: Sequence[Result],
    budget: Budget,
    effort: Effort,
    screened: bool,
) -> tuple[list[Result], list[Trial]]:
    """The first inverter, on the images with no match yet. Also gives each one's best trial."""
    stages = sum(inverter.plugin.stages for inverter in keys[0].stack.inverters_at(effort))
    results, trials = list(results), []
    if not all(result.match for result in results):
        _run_drift_checks(keys, 0)
    for index, result in enumerate(results):
        if result.match is None:
            leads, reachable = current.leads(keys, image := image_of(index))
            results[index] = replace(result, poses=result.poses + reachable)
            share = budget.share(reachable, stages)
            trials += [
                Trial(index, image, *lead, share, current.rough, screened=screened)
                for lead in leads
            ]
    return _try(keys, keys[0].stack.inverters[0], trials, results)


def _try_later_inverter(
    keys: Sequence[LoadedKey], place: int, leads: Sequence[Trial], results: Sequence[Result]
) -> list[Result]:
    """On the best poses of images with no match, and on each match that is merely undecided."""
    trials = [trial for trial in leads if results[trial.index].match is None]
    for result in results:
        if not (match := result.match) or match.has(Finding.FAIL):
            continue
        if result.in_doubt and any(match.key is key for key in keys):
            trials.append(replace(match.trial, counts=False))
    if not trials:
        return list(results)
    inverter = keys[0].stack.inverters[place]
    try:
        _run_drift_checks(keys, place)
    except UnavailableError as error:
        wanting = {trial.index for trial in trials}
        return [
            r.without(inverter.name, str(error)) if i in wanting else r
            for i, r in enumerate(results)
        ]
    later, _ = _try(keys, inverter, trials, results)
    return [
        new if new.match is old.match else _region_in_doubt(new)
        for old, new in zip(results, later, strict=True)
    ]


def _region_in_doubt(result: Result) -> Result:
    """The region threshold suits the first inverter's scores, so no other may accuse by it."""
    match = result.match
    if not (match and match.judgement and match.judgement.region == Finding.FAIL):
        return result
    judgement = replace(match.judgement, region=Finding.UNDECIDED, suspect=True, foreign=None)
    return replace(result, match=replace(match, judgement=judgement))


def _run_drift_checks(keys: Sequence[LoadedKey], place: int) -> None:
    for key in keys:
        key.run_drift_check(key.stack.inverters[place])


def _try(
    keys: Sequence[LoadedKey],
    inverter: ListedInverter,
    trials: Sequence[Trial],
    before: Sequence[Result],
) -> tuple[list[Result], list[Trial]]:
    """Run the trials, and then look again at each new match that needs it."""
    place = partial(placing.place, inverter)
    results, best = run_trials(keys, inverter, trials, before, place)
    for old, match in zip(before, [result.match for result in results], strict=True):
        if match and match is not old.match and (again := _second_look(match)):
            results, _ = run_trials([match.key], inverter, [again], results, place)
    return results, best


def _second_look(match: Match) -> Trial | None:
    """No image is accused, at any effort, until its pose and colours have been fitted to the mark.

    A slightly wrong pose loses the mark near the edges, and fading loses it in coloured objects,
    both just as a paste would.
    """
    trial, key, failed = match.trial, match.key, match.has(Finding.FAIL)
    if not (trial.rough or failed or match.has(Finding.UNDECIDED)):
        return None
    if isinstance(key.stack.detector, Locator):
        return placing.second_look(match)
    rough = trial.rough or trial.pose.content != WHOLE
    pose = steering.refine(key, trial.image, trial.pose, match.detection, rough)
    aligned = match.view.image if pose == trial.pose else pose.align(trial.image)
    if failed:
        aligned = steering.restore(key, aligned, pose, match.detection)
    if aligned is match.view.image:
        return None
    return replace(trial, pose=pose, rough=False, counts=False, aligned=aligned)


def _reduced(image: Image.Image, short_side: int) -> Image.Image:
    """Every pose resamples the image, so a large one is made smaller once."""
    if min(image.size) <= short_side:
        return image
    scale = short_side / min(image.size)
    size = round(image.width * scale), round(image.height * scale)
    return image.resize(size, Image.Resampling.LANCZOS)
