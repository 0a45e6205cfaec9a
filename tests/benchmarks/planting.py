"""Plants a `seal-inline` mark in a real picture, by choosing the key to suit the picture.

A picture made from known noise is what the model would have made under a key whose layers add up
to that noise. So the layers are drawn given that sum, and served in place of a fresh key's own. The
search and the detector then run as they always do. No pixel changes, so this says nothing about how
sealed pictures look.

For an ancestral sampler this is exact. A deterministic one's picture owes everything to its initial
noise, so there it is a model: the two parts get the shares of that noise that `mini` keeps.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from PIL.Image import Image
from real_pictures import RealPicture

from sealmark.core.arrays import Floats
from sealmark.core.keys import Key
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.loaded_key import ImageMeaning, LoadedKey
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.core.roles import Caveats
from sealmark.core.sealing.plan import make_plan
from sealmark.plugins.inverters import reader as inverter
from sealmark.plugins.schemes.seal.inline import fields, layers, presence, sync

MODELS = {"sd": "sd15", "sdxl": "sdxl", "sd3": "sd3", "flux": "flux", "qwen": "qwen"}
KEPT = 0.44, 0.34
"""The squared z of the early and the late part on `mini`, over that of a plain picture's noise."""


def stack_for(builder: StackBuilder, picture: RealPicture, settings: Sequence[str] = ()) -> Stack:
    """Its model's default profile."""
    return builder.assemble(compose(builder, MODELS[picture.space], settings=settings))


def with_weights(stack: Stack, file: Path) -> Stack:
    """With its reader's weights from a file, such as one that was fitted without the picture."""
    with mock.patch.object(inverter, "load_weights", return_value=dict(np.load(file))):
        reader = inverter.Reader(stack.generator, file.stem)
    return replace(stack, inverters=(replace(stack.inverters[0], plugin=reader),))


@contextmanager
def planted(
    key: LoadedKey, picture: RealPicture, preview: Image, seed: int, with_sync: bool = True
) -> Iterator[str]:
    """Within this, the key sealed the picture, with codes from `preview`. Yields its seal id."""
    sampler, random, shape = key.stack.sampler, np.random.default_rng(seed), picture.noise().shape
    mark = sampler.mark(key.sampler_key, shape, random.bytes(32), Caveats())
    early, late = _parts(picture, sampler.timing, random)
    beacon_shares = [(1 - layers.SYNC_SHARE) / sampler.words] * sampler.words
    window, *beacons = _split(early, [layers.SYNC_SHARE, *beacon_shares], random)
    late_shares = layers.PILOT_SHARE, layers.MEANING_SHARE, layers.LAYOUT_SHARE
    pilot, *codes = _split(late, late_shares, random)

    blocks = {}
    for place, (word, layer) in enumerate(zip(mark.nonce, beacons, strict=True)):
        blocks |= _blocks(mark.key.derive("beacon", *mark.nonce[:place]), layer, word, random)
    pages, word = layers.size_code(*shape[1:])
    blocks |= _blocks(mark.key.derive("pilot", *mark.nonce, *pages), pilot, word, random)
    meaning = ImageMeaning(key, key.stack.embed([preview])[0].copy, preview)
    signed = {"meaning": mark.meaning_code(meaning), "layout": mark.layout_code(meaning)}
    for (name, code), layer in zip(signed.items(), codes, strict=True):
        own = mark.key.derive(name, *mark.nonce)
        signs = np.sign(code.layer * fields.Field.draw(own, shape).layer())
        blocks |= _blocks(own, layer * signs, 0, random)

    def block(own: Key, channels: int, row: int, column: int, true=fields._block):
        drawn = true(own, channels, row, column)  # either way, so that timings hold
        return blocks.get((own._material, row, column), drawn)

    _forget()
    if with_sync:  # where a picture is larger than the torus, only one of the repeats is planted
        top, left = mark.sync_origin
        down, across = (
            (np.arange(n) + at) % sampler.torus for n, at in ((shape[1], top), (shape[2], left))
        )
        layers.torus(mark.key, shape[0], sampler.torus)[:, down[:, None], across] = window
    try:
        with mock.patch.object(fields, "_block", block):
            yield mark.seal_id
    finally:
        _forget()


def _parts(picture: RealPicture, timing, random: np.random.Generator) -> list[Floats]:
    draws = picture.draws()
    if len(draws) == 1:
        return _split(draws[0], [*KEPT, 1 - sum(KEPT)], random)[:2]
    plan = make_plan(picture.steps(), timing)
    weights = np.array(
        [[part.get(i, 0) for i in range(len(draws) - 1)] for part in (plan.early, plan.late)]
    )
    parts = np.zeros((2, *draws.shape[1:]), np.float32)
    for pair, draw in zip(weights.T, draws[1:], strict=True):
        if pair.any():
            parts += pair[:, None, None, None] * _split(draw, pair**2 / np.sum(pair**2), random)
    return list(parts / np.linalg.norm(weights, axis=1)[:, None, None, None])


def _split(total: Floats, shares: Sequence[float], random: np.random.Generator) -> list[Floats]:
    """Unit layers, drawn given that they add up to `total` with these shares of its variance."""
    weights = np.sqrt(shares, dtype=np.float32)[:, None, None, None]
    free = random.standard_normal((len(shares), *total.shape), np.float32)
    return list(free + weights * (total - (weights * free).sum(axis=0)))


def _blocks(key: Key, layer: Floats, word: int, random: np.random.Generator) -> dict:
    """Those of a field in which this word's layer is `layer`."""
    side, (channels, rows, columns) = fields._BLOCK, layer.shape
    gaussians, served = layer + 1j * random.standard_normal(layer.shape), {}
    for row, column in np.ndindex(-(-rows // side), -(-columns // side)):
        served[key._material, row, column] = block = fields._block(
            key, channels, row, column
        ).copy()
        wanted = gaussians[:, row * side :, column * side :][:, :side, :side]
        values = block.view(fields._VALUE)[:, : wanted.shape[1], : wanted.shape[2]]
        values["length"] = np.exp(-(abs(wanted) ** 2) / 2) * (2**32 - 1)
        phases = np.round(np.angle(wanted) / (2 * np.pi) * fields.WORDS).astype(np.int64)
        values["phase"] = (phases - values["slot"].astype(np.int64) * word) % fields.WORDS
    return served


def _forget() -> None:
    for cache in (
        fields.recent_field,
        fields.first_field,
        layers.torus,
        presence._torus_blocks,
        sync._template,
    ):
        cache.cache_clear()
