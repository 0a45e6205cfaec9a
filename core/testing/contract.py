"""What every suite shares: a stack with the plugin in it, and fixed keys and pictures."""

import pickle
import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
import pytest
from PIL import Image

from sealmark.core.arrays import Floats, Integers, Shape
from sealmark.core.catalog import ROLES
from sealmark.core.discovery import load_plugins
from sealmark.core.keys import KEY_BYTES, Key, seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.presets import find_preset
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.roles import Meaning


@cache
def _builder(*plugins: object) -> StackBuilder:
    return StackBuilder(load_plugins(plugins))


class Contract:
    role: ClassVar[str]
    name: ClassVar[str]
    """What the plugin is registered as."""
    model: ClassVar[str] = "mini"
    scheme: ClassVar[str | None] = None
    """By default, the default one."""
    settings: ClassVar[Sequence[str]] = ()
    """As for `--set`: the plugin's options, and any role that it needs beside it."""
    plugins: ClassVar[Sequence[object]] = ()
    """Modules with hooks, if the plugin is not installed."""

    @property
    def builder(self) -> StackBuilder:
        return _builder(*self.plugins)

    @pytest.fixture
    def stack(self) -> Stack:
        return self._assemble(self.scheme)

    def _assemble(self, scheme: str | None) -> Stack:
        builder = self.builder
        named = [f"{self.role}.name={self.name}", *self.settings] if self.role in ROLES else []
        return builder.assemble(compose(builder, self.model, scheme, settings=named))

    @pytest.fixture
    def shape(self, stack: Stack) -> Shape:
        return stack.generator.noise_shape(stack.generator.sizes[0])

    @pytest.fixture
    def prompts(self, stack: Stack) -> list[str]:
        """Two that the model knows."""
        if not stack.generator.prompted:
            return ["", ""]
        examples = find_preset(self.builder.catalog, self.model).prompts or ("a cat", "a house")
        return [examples[0], examples[-1]]

    @pytest.fixture
    def pictures(self, stack: Stack) -> list[Image.Image]:
        """Three of smooth random colours, at the model's first size."""
        fields = (128 + 60 * seed_noise(index, 0, 6, 6, 3) for index in range(3))
        small = (Image.fromarray(field.clip(0, 255).astype(np.uint8)) for field in fields)
        return [picture.resize(stack.generator.sizes[0]) for picture in small]


def key(number: int) -> Key:
    return Key(bytes(KEY_BYTES)).derive("contract", number)


def is_floats(array: Floats, *shape: int) -> bool:
    return array.shape == shape and array.dtype == np.float32


def unit_vector(number: int, dimension: int = 96) -> Floats:
    vector = key(number).derive("vector").gaussians(dimension)
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


@dataclass(frozen=True)
class _Meaning:
    stack: Stack
    number: int | None
    dimension: int = 96

    def __call__(self, context: bytes, patches: int) -> Integers:
        if self.number is None:
            pytest.fail("`meaning` was called by a role that said it would not need it yet")
        vector = unit_vector(self.number, self.dimension)
        return np.asarray(self.stack.hasher.hash(key(0).derive(context), vector, patches), np.int64)

    def layout(self, context: bytes, rows: int, columns: int, patches: int) -> Integers:
        tiles = [self(b"%b tile %d" % (context, n), patches) for n in range(rows * columns)]
        return np.reshape(tiles, (rows, columns, patches))


def meaning(stack: Stack, number: int | None) -> Meaning:
    """Meanings of different numbers are unrelated. That of None must not be used."""
    return _Meaning(stack, number)


@contextmanager
def leaving_alone(*arrays: Floats) -> Iterator[None]:
    """Fails if the block changes these arrays, or draws on any global random state."""
    torch = sys.modules.get("torch")

    def state() -> bytes:
        generators = random.getstate(), np.random.get_state()  # noqa: NPY002
        return pickle.dumps((generators, torch and torch.get_rng_state().numpy().tobytes()))

    before, copies = state(), [array.copy() for array in arrays]
    yield
    if state() != before:
        pytest.fail("global random state changed; take all randomness from what you are given")
    if not all(map(np.array_equal, arrays, copies)):
        pytest.fail("an argument was changed in place; work on a copy")
