"""Plants a `seal-beacon` mark in a real picture, by choosing the key to suit the picture.

A picture made from the noise n is exactly what the model would have made under a key whose layers
add up to n. So the layers are drawn given that sum, and served in place of a fresh key's own. The
search and the detector then run as they always do. No pixel changes, so this says nothing about
how sealed pictures look; and the code is hashed from the picture itself, so it shows no drift
between a draft and the final image.
"""

import json
import math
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
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.profiles.presets import find_preset
from sealmark.core.profiles.stack import Stack, StackBuilder
from sealmark.plugins.inverters import reader as inverter
from sealmark.plugins.schemes.seal import beacon, tapes

MODELS = {"sd": "sd15", "sdxl": "sdxl", "sd3": "sd3", "flux": "flux", "qwen": "qwen"}
DINOV2 = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"


def stack_for(builder: StackBuilder, picture: RealPicture, settings: Sequence[str] = ()) -> Stack:
    """Its model's default profile, with the picture's size declared, and DINOv2 for meaning."""
    model = MODELS[picture.space]
    preset = find_preset(builder.catalog, model)
    sizes = [*preset.generator["sizes"], "{}x{}".format(*picture.image().size)]
    limits = preset.schemes["seal-beacon"]["calibration"]
    changes = [
        f"generator.sizes={json.dumps(sizes)}",
        "embedder.name=dinov2",
        f"embedder.model={DINOV2}",
        *(f"calibration.{name}={limits[name]}" for name in ("accept", "reject", "region")),
    ]
    return builder.assemble(compose(builder, model, settings=[*changes, *settings]))


def with_weights(stack: Stack, file: Path) -> Stack:
    """With its reader's weights from a file, such as one that was fitted without the picture."""
    with mock.patch.object(inverter, "load_weights", return_value=dict(np.load(file))):
        reader = inverter.Reader(stack.generator, file.stem)
    return replace(stack, inverters=(replace(stack.inverters[0], plugin=reader),))


@contextmanager
def planted(loaded_key: LoadedKey, image: Image, noise: Floats, seed: int) -> Iterator[str]:
    """Within this, the picture is one that the key sealed. Yields its seal id."""
    sampler, key, shape = loaded_key.stack.sampler, loaded_key.sampler_key, noise.shape
    random = np.random.default_rng(seed)
    nonce = sampler.nonce(key, random.bytes(32))
    free = random.standard_normal((sampler.words + 1, *shape), np.float32)
    *layers, code = free - free.mean(axis=0) + noise / math.sqrt(len(free))

    served = {}
    root = key.derive("beacons", *shape, sampler.words, sampler.word_bits)
    for place, (word, layer) in enumerate(zip(nonce, layers, strict=True)):
        own = root.derive(*nonce[:place])
        tape = own.derive("tape").gaussians((1 << sampler.word_bits) + noise.size)
        order = own.derive("permutation").permutations(1, noise.size)[0]
        tape[word : word + noise.size] = layer.ravel()[order]
        served[own.derive("tape")] = tape
    vector = loaded_key.stack.embed([image])[0]
    codeword = key.derive("code", *shape, *nonce).derive("codeword")
    signed = sampler.code(key, shape, nonce, lambda *context: loaded_key.symbols(vector, *context))
    served[codeword] = code * np.sign(signed * codeword.gaussians(*shape))

    def gaussians(self: Key, *wanted: int, true=Key.gaussians) -> Floats:
        return served.get(self, true(self, *wanted))  # drawn either way, so that timings hold

    _forget_tapes()
    try:
        with mock.patch.object(Key, "gaussians", gaussians):
            yield sampler.seal_id(key, nonce)
    finally:
        _forget_tapes()


def _forget_tapes() -> None:
    beacon._beacons.cache_clear()
    tapes._recent_tape.cache_clear()
