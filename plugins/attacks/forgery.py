"""Forgeries: moving a mark onto content that it was not made for."""

import zlib
from collections.abc import Sequence

import numpy as np
from PIL.Image import Image
from scipy import fft

from sealmark.core.stack import Stack
from sealmark.plugins.seal.inversion import DdimInverter


def reuse_noise(stack: Stack, sealed: Sequence[Image], prompts: Sequence[str]) -> list[Image]:
    """Invert sealed images, and generate other prompts from the noise that comes out.

    An unconditional model would draw the same picture again, so its forger changes the layout:
    the lowest frequencies are swapped for fresh ones.
    """
    inverter = DdimInverter(stack.generator, steps=20 if stack.generator.prompted else 10)
    noise = inverter.estimate(inverter.encode(sealed), 0)
    noise /= noise.std(axis=(1, 2, 3), keepdims=True)
    if not stack.generator.prompted:
        spectrum = fft.dctn(noise, axes=(2, 3), norm="ortho")
        layout = spectrum[..., : noise.shape[2] * 3 // 8, : noise.shape[3] * 3 // 8]
        layout[...] = np.random.default_rng(zlib.crc32(noise.tobytes())).normal(size=layout.shape)
        noise = fft.idctn(spectrum, axes=(2, 3), norm="ortho").astype(np.float32)
    return stack.generate(prompts, list(noise))


def unrelated_prompt(prompt: str, prompts: Sequence[str], random: np.random.Generator) -> str:
    """One of those `prompts` that share the fewest words with `prompt`."""
    words = set(prompt.lower().split())
    shared = np.array([len(words.intersection(other.lower().split())) for other in prompts])
    return prompts[int(random.choice(np.flatnonzero(shared == shared.min())))]
