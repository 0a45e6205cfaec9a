"""The contracts of generators, inverters and attacks. They run the model."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats, Shape
from sealmark.core.attacks import Goal, Scene, Victim
from sealmark.core.keys import seed_noise
from sealmark.core.profiles.factories import Factory
from sealmark.core.profiles.stack import Stack
from sealmark.core.profiles.tables import parse_settings
from sealmark.core.roles import Generator
from sealmark.core.testing.contract import Contract, is_floats, leaving_alone


def _noise(shape: Shape) -> Floats:
    return np.stack([seed_noise(seed, 1, *shape) for seed in range(2)])


def _distance(one: Image, other: Image) -> float:
    """In levels a pixel."""
    return float(abs(np.asarray(one, float) - np.asarray(other)).mean())


_made: dict[tuple[object, ...], list[Image]] = {}


def _generated(generator: Generator, *prompts: str) -> list[Image]:
    """Made once for all tests. A builder keeps its generators, so their ids last."""
    if (name := (id(generator), *prompts)) not in _made:
        _made[name] = generator.generate(prompts, _noise(generator.noise_shape(generator.sizes[0])))
    return _made[name]


class GeneratorContract(Contract):
    role = "generator"

    def test_gives_an_rgb_image_at_every_declared_size(
        self, stack: Stack, prompts: Sequence[str]
    ) -> None:
        _generated(stack.generator, *prompts)  # a library's first import may draw random numbers
        for size in stack.generator.sizes:
            noise = _noise(stack.generator.noise_shape(size))[:1]
            with leaving_alone(noise):
                (image,) = stack.generator.generate(prompts[:1], noise)
            assert (image.mode, image.size) == ("RGB", size)

    def test_its_own_noise_and_prompt_decide_an_image(
        self, stack: Stack, shape: Shape, prompts: Sequence[str]
    ) -> None:
        in_batch = _generated(stack.generator, *prompts)[1]
        again, other = stack.generator.generate([prompts[1]] * 2, _noise(shape)[::-1].copy())
        assert _distance(in_batch, again) < 0.5 < _distance(in_batch, other)


class InverterContract(Contract):
    role = "inverter"

    def test_every_stage_recovers_the_noise(
        self, stack: Stack, shape: Shape, prompts: Sequence[str]
    ) -> None:
        inverter = stack.inverters[0].plugin
        encoded = inverter.encode(_generated(stack.generator, *prompts))
        assert is_floats(encoded, 2, *shape)
        assert inverter.stages >= 1
        for stage in range(inverter.stages):
            with leaving_alone(encoded):
                estimates = inverter.estimate(encoded, stage)
            assert is_floats(estimates, 2, *shape)
            for estimate, noise in zip(estimates, _noise(shape), strict=True):
                assert np.corrcoef(estimate.ravel(), noise.ravel())[0, 1] > 0.15

    def test_an_estimate_depends_on_its_image_alone(
        self, stack: Stack, pictures: Sequence[Image]
    ) -> None:
        inverter = stack.inverters[0].plugin
        together, alone = (
            inverter.estimate(inverter.encode(batch), 0)[-1]
            for batch in (pictures[1:], pictures[2:])
        )
        assert np.linalg.norm(together - alone) <= 0.05 * np.linalg.norm(alone)


class AttackContract(Contract):
    """Its `settings` are written ATTACK.KEY=VALUE."""

    role = "attack"

    def test_changes_each_victim_repeatably(
        self, stack: Stack, prompts: Sequence[str], pictures: Sequence[Image]
    ) -> None:
        options = parse_settings(self.settings, [self.name]).get(self.name, {})
        factory = Factory(self.builder.catalog.get("attack", self.name))
        attack = factory.build(options | {"name": self.name}, {})
        assert attack.goal in get_args(Goal)
        own, unrelated = prompts
        image, other = _generated(stack.generator, *prompts)
        originals = [image.copy(), other.copy()]
        many = getattr(attack, "collects", 0)
        scene = Scene(stack.generator, [pictures[0]] * many, [pictures[1]] * many)
        with leaving_alone():
            (first,), (again,) = (
                attack.apply(
                    [Victim(image, own, unrelated, other, np.random.default_rng(0))], scene
                )
                for _ in range(2)
            )
        assert [image, other] == originals
        assert first.image == again.image
        assert first.image not in originals
        assert first.foreign is None or first.foreign.shape == first.image.size[::-1]
