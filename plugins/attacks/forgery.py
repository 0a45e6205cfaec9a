"""Forgeries: moving a mark onto content that it was not made for."""

from collections.abc import Sequence

from PIL.Image import Image

from sealmark.core.stack import Stack
from sealmark.plugins.seal.inversion import DdimInverter


def reuse_noise(stack: Stack, sealed: Sequence[Image], prompts: Sequence[str]) -> list[Image]:
    """Invert sealed images, and generate other prompts from the noise that comes out."""
    inverter = DdimInverter(stack.generator, steps=20)
    noise = inverter.estimate(inverter.encode(sealed), 0)
    return stack.generate(prompts, list(noise / noise.std(axis=(1, 2, 3), keepdims=True)))
