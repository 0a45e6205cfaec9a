"""The contracts of samplers and detectors. They work on noise, so need no model's weights."""

from typing import ClassVar

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binom

from sealmark.core.arrays import Floats, Shape
from sealmark.core.keys import seed_noise
from sealmark.core.profiles.stack import Stack
from sealmark.core.roles import Caveats, Detection, InlineSampler, Meaning, View
from sealmark.core.testing.contract import Contract, is_floats, key, leaving_alone, meaning
from sealmark.core.testing.processes import SALTED, in_another_process
from sealmark.core.verdict import Finding, Verdict

_TOKEN = bytes(32)


def _marked(stack: Stack, shape: Shape, number: int = 0, means: Meaning | None = None) -> Floats:
    own = seed_noise(0, 1, *shape)
    return stack.sampler.sample(key(number), own, _TOKEN, means or meaning(stack, 0)).noise


class SamplerContract(Contract):
    role = "sampler"

    def test_gives_unit_noise_at_every_declared_size(self, stack: Stack) -> None:
        for size in stack.generator.sizes:
            own = seed_noise(0, 1, *stack.generator.noise_shape(size))
            with leaving_alone(own):
                noise = stack.sampler.sample(key(0), own, _TOKEN, meaning(stack, 0)).noise
            assert is_floats(noise, *own.shape)
            assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.1)

    def test_the_key_decides(self, stack: Stack, shape: Shape) -> None:
        one, other, again = (_marked(stack, shape, number) for number in (0, 1, 0))
        assert np.array_equal(one, again)
        assert not np.allclose(one, other)

    def test_another_process_agrees(
        self, stack: Stack, shape: Shape, request: pytest.FixtureRequest
    ) -> None:
        there = in_another_process(request, stack, _marked, shape)
        assert np.allclose(there, _marked(stack, shape), atol=1e-4), SALTED

    def test_uses_meaning_exactly_if_it_asks_for_a_draft(self, stack: Stack, shape: Shape) -> None:
        draft = stack.sampler.draft_noise(key(0), seed_noise(0, 1, *shape), _TOKEN)
        if draft is None:
            assert _marked(stack, shape, means=meaning(stack, None)).shape == shape
        else:
            assert is_floats(draft, *shape)
            assert not np.allclose(
                _marked(stack, shape), _marked(stack, shape, 0, meaning(stack, 1))
            )

    def test_an_inline_mark_is_two_independent_unit_noises_at_any_size(
        self, stack: Stack, shape: Shape
    ) -> None:
        for own in (shape, (shape[0], shape[1] + 6, 2 * shape[2] + 2)):
            with leaving_alone():
                early, late = _parts(stack, own)
            for part in (early, late):
                assert is_floats(part, *own)
                assert (part.mean(), part.std()) == pytest.approx((0, 1), abs=0.1)
            assert _are_independent(early, late)

    def test_key_token_and_meaning_decide_an_inline_mark(self, stack: Stack, shape: Shape) -> None:
        parts = _parts(stack, shape)
        assert all(map(np.array_equal, parts, _parts(stack, shape)))
        assert all(map(_are_independent, parts, _parts(stack, shape, number=1)))
        assert not any(map(np.allclose, parts, _parts(stack, shape, token=b"\1" * 32)))
        assert not np.allclose(parts[1], _parts(stack, shape, means=1)[1])


def _parts(
    stack: Stack, shape: Shape, number: int = 0, token: bytes = _TOKEN, means: int = 0
) -> tuple[Floats, Floats]:
    if not isinstance(stack.sampler, InlineSampler):
        pytest.skip("it marks only the initial noise")
    mark = stack.sampler.mark(key(number), shape, token, Caveats())
    return mark.early(), mark.late(meaning(stack, means))


def _are_independent(one: Floats, other: Floats) -> bool:
    return bool(abs(np.vdot(one, other)) < 5 * np.sqrt(one.size))


class DetectorContract(Contract):
    role = "detector"
    exact_rate: ClassVar[bool] = True
    """False if the rate holds only for white noise, not for any image."""

    def test_finds_its_mark_through_noise(self, stack: Stack, shape: Shape) -> None:
        estimate = _marked(stack, shape) + 0.3 * seed_noise(1, 1, *shape)
        view = _view(stack, estimate)
        means = (
            meaning(stack, 0) if stack.detector.needs_meaning == "to-find" else meaning(stack, None)
        )
        with leaving_alone(estimate):
            detection = stack.detector.find(key(0), view, means, 1e-8)
        assert detection.found
        assert detection.log10_p <= -8
        sealed = stack.sampler.sample(key(0), seed_noise(0, 1, *shape), _TOKEN, meaning(stack, 0))
        assert detection.seal_id == sealed.seal_id
        other = stack.detector.find(key(1), view, means, 1e-8)
        assert not other.found
        assert other.score < detection.score

    def test_reaches_its_best_verdict_and_only_for_the_sealed_meaning(
        self, stack: Stack, shape: Shape
    ) -> None:
        detector, view = stack.detector, _view(stack, _marked(stack, shape))

        def content(means: Meaning) -> Finding:
            detection = detector.find(key(0), view, means, 1e-6)
            if not detection.found:
                return Finding.FAIL
            return detector.judge(key(0), view, means, detection).content

        if detector.needs_meaning == "never":
            assert (detector.best_verdict, content(meaning(stack, None))) == (
                Verdict.MARKED,
                "unsupported",
            )
        else:
            passes = content(meaning(stack, 0)) == Finding.PASS
            assert passes == (detector.best_verdict == Verdict.AUTHENTIC)
            assert content(meaning(stack, 1)) != Finding.PASS

    @pytest.mark.parametrize("kind", ["white", "zero", "constant", "stripes", "spike"])
    def test_keeps_its_false_positive_rate(self, stack: Stack, shape: Shape, kind: str) -> None:
        if kind in ("stripes", "spike") and not self.exact_rate:
            pytest.skip("its rate is for white noise")
        keys, rate = 40 if kind == "white" else 10, 0.05
        view = _view(stack, _unmarked(shape, kind))
        detections: list[Detection] = [
            stack.detector.find(key(number), view, meaning(stack, 0), rate)
            for number in range(keys)
        ]
        assert sum(detection.found for detection in detections) <= binom.ppf(0.999, keys, rate)
        assert all(np.isfinite(s.score) and s.log10_p <= 0 for s in detections)


def _unmarked(shape: Shape, kind: str) -> Floats:
    places = np.indices(shape)
    values = {
        "white": seed_noise(2, 1, *shape),
        "zero": np.zeros(shape),
        "constant": np.ones(shape),
        "stripes": np.cos(places[2] * 2 * np.pi / 8),
        "spike": 50.0 * (places[1] + places[2] == 0),
    }
    return np.asarray(values[kind], np.float32)


def _view(stack: Stack, estimate: Floats) -> View:
    width, height = stack.generator.sizes[0]
    grain = (128 + 30 * seed_noise(3, 1, height, width, 3)).clip(0, 255).astype(np.uint8)
    return View(estimate, Image.fromarray(grain), np.ones(estimate.shape[1:], bool))
