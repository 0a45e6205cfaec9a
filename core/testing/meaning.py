"""The contracts of embedders and hashers."""

from collections.abc import Sequence

import numpy as np
import pytest
from PIL import Image

from sealmark.core.arrays import Integers
from sealmark.core.errors import ProfileError
from sealmark.core.profiles.stack import Stack
from sealmark.core.roles import HasCollisionLaw
from sealmark.core.testing.collisions import collision_rates
from sealmark.core.testing.contract import Contract, key, leaving_alone, unit_vector
from sealmark.core.testing.processes import SALTED, in_another_process

_PATCHES = 1024


class EmbedderContract(Contract):
    role = "embedder"

    def test_gives_a_unit_row_for_each_image(
        self, stack: Stack, pictures: Sequence[Image.Image]
    ) -> None:
        stack.embedder.embed(pictures[:1])  # a library's first import may draw random numbers
        with leaving_alone():
            rows = stack.embedder.embed(pictures)
        assert rows.dtype == np.float32
        assert rows.ndim == 2
        assert np.linalg.norm(rows, axis=1).tolist() == pytest.approx([1] * len(pictures), 1e-3)

    def test_a_row_depends_on_its_image_alone(
        self, stack: Stack, pictures: Sequence[Image.Image]
    ) -> None:
        together, alone = stack.embedder.embed(pictures)[-1], stack.embedder.embed(pictures[-1:])[0]
        assert float(together @ alone) > 0.999

    def test_another_process_agrees(
        self, stack: Stack, pictures: Sequence[Image.Image], request: pytest.FixtureRequest
    ) -> None:
        there = in_another_process(request, stack, Stack.embed, pictures[:1])
        assert float(there[0] @ stack.embed(pictures[:1])[0]) > 0.999, SALTED

    def test_tells_images_apart(self, stack: Stack, pictures: Sequence[Image.Image]) -> None:
        rows = stack.embedder.embed(pictures)
        assert float((rows @ rows.T).min()) < 0.9999

    def test_takes_every_declared_size_and_blank_images(self, stack: Stack) -> None:
        sizes = stack.generator.sizes
        rows = [stack.embedder.embed([Image.new("RGB", size, "grey")]) for size in sizes]
        lengths = np.linalg.norm(np.concatenate(rows), axis=1)
        assert lengths.tolist() == pytest.approx([1] * len(sizes), 1e-3)


def _symbols(stack: Stack) -> Integers:
    return stack.hasher.hash(key(0), unit_vector(0), _PATCHES)


class HasherContract(Contract):
    role = "hasher"

    def _assemble(self, scheme: str | None) -> Stack:
        """The default scheme takes few alphabets. A hasher with another is tried under `seal`."""
        try:
            return super()._assemble(scheme)
        except ProfileError:
            if scheme:
                raise
            return super()._assemble("seal")

    def test_another_process_agrees(self, stack: Stack, request: pytest.FixtureRequest) -> None:
        assert np.array_equal(in_another_process(request, stack, _symbols), _symbols(stack)), SALTED

    @pytest.mark.parametrize(("patches", "dimension"), [(1, 8), (37, 3), (300, 96)])
    def test_gives_a_symbol_for_each_patch(
        self, stack: Stack, patches: int, dimension: int
    ) -> None:
        vector = unit_vector(0, dimension)
        with leaving_alone(vector):
            symbols = np.asarray(stack.hasher.hash(key(0), vector, patches))
        assert symbols.shape == (patches,)
        assert symbols.dtype.kind in "iub"
        assert 0 <= symbols.min() <= symbols.max() < stack.hasher.alphabet

    def test_the_key_decides(self, stack: Stack) -> None:
        one, other, again = (stack.hasher.hash(key(k), unit_vector(0), _PATCHES) for k in (0, 1, 0))
        assert np.array_equal(one, again)
        assert np.mean(np.equal(one, other)) < 0.9

    def test_patches_differ(self, stack: Stack) -> None:
        symbols = np.asarray(_symbols(stack))
        assert np.mean(symbols[1:] == symbols[:-1]) < 0.9

    def test_collisions_fall_with_the_angle(self, stack: Stack) -> None:
        same, near, far = collision_rates(stack.hasher, key(0), 96, (0, 45, 90), 4 * _PATCHES)
        assert far < near < same == 1

    def test_collisions_follow_its_law(self, stack: Stack) -> None:
        """Or the angle that verifying reports would be false."""
        if not isinstance(hasher := stack.hasher, HasCollisionLaw):
            pytest.skip("it states no law, so one is simulated")
        law = [hasher.collision(degrees) for degrees in range(0, 181, 5)]
        assert law[0] == pytest.approx(1)
        assert law[-1] >= 0
        assert np.diff(law).max() <= 1e-6
        angles, keys = (10, 30, 55, 90, 130), range(8)
        rates = [collision_rates(hasher, key(k), 96, angles, _PATCHES) for k in keys]
        law = [hasher.collision(degrees) for degrees in angles]
        assert np.mean(rates, axis=0).tolist() == pytest.approx(law, abs=0.025)
