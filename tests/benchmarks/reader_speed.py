"""The reader's speed on real pictures, beside a peer and the real VAE. Prints Markdown tables.

OMP_NUM_THREADS=1 python tests/benchmarks/reader_speed.py PICTURES FOLDER [SECTION]...

FOLDER is as for `planted.py`. The section `peer` needs an environment of its own, with Sealmark and
`pip install --no-deps invisible-watermark opencv-python-headless PyWavelets`.
"""

import math
import multiprocessing
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from corpus import seconds, table
from PIL import Image
from real_pictures import real_pictures

from sealmark.core.arrays import unit
from sealmark.core.discovery import load_plugins
from sealmark.core.home import Home
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import StackBuilder
from sealmark.registry.store import Store

MODELS = ("sdxl", "sd3", "flux", "qwen")
PICTURE_COUNT = 6
VAE_PICTURES = 5


def fresh_home(model: str, folder: str) -> Home:
    store, builder = Store(Path(folder), load_plugins()), StackBuilder(load_plugins())
    store.create(builder.assemble(compose(builder, model)))
    return store.open()


def megapixels(pictures: Path) -> list[Image.Image]:
    paths = [p for p in sorted(pictures.glob("*.webp")) if Image.open(p).size == (1024, 1024)]
    chosen = paths[:: len(paths) // PICTURE_COUNT][:PICTURE_COUNT]
    return [Image.open(path).convert("RGB") for path in chosen]


def peak_megabytes(model: str, pictures: Path) -> float:
    """Of this process, once it has verified some unmarked pictures at `normal`. For Linux."""
    with tempfile.TemporaryDirectory() as folder:
        home = fresh_home(model, folder)
        for image in megapixels(pictures):
            home.verify(image)
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def marked_seconds(home: Home, model: str, pictures: Path) -> float:
    """For a clean picture with a planted mark, whose keyed fields have to be drawn anew."""
    from planting import planted

    from sealmark.plugins.schemes.seal.inline import fields

    def verify() -> None:
        fields.recent_field.cache_clear()
        assert home.verify(image).verdict == "authentic"

    own = (p for p in real_pictures(pictures) if p.space == model)
    picture = min(own, key=lambda p: abs(math.prod(p.image().size) - 2**20))
    with planted(home.keys.load_all()[0], picture, image := picture.image(), 0):
        verify()
        return seconds(verify, repeats=5)[0]


def peer(pictures: Path, _: Path) -> None:
    """Decoded pictures of 1024x1024, through `home.verify`, with one key."""
    from imwatermark import WatermarkDecoder

    decoder, rows = WatermarkDecoder("bits", 48), []
    for model in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            home, times = fresh_home(model, folder), []
            marked = marked_seconds(home, model, pictures)
            for image in megapixels(pictures):
                theirs = partial(decoder.decode, np.array(image)[..., ::-1].copy(), "dwtDct")
                ours = (partial(home.verify, image, effort=e) for e in ("quick", "normal"))
                times.append(seconds(theirs, *ours))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peak = pool.apply(peak_megabytes, (model, pictures))
        base, *own = *np.mean(times, axis=0), marked
        cells = (f"{1000 * value:,.0f} ms ({value / base:.2f})" for value in own)
        rows.append([f"`{model}`", f"{1000 * base:.0f} ms", *cells, f"{peak:.0f} MB"])
    table(
        ["Key", "`dwtDct`", "Unmarked, `quick`", "Unmarked, `normal`", "Marked", "Peak memory"],
        rows,
    )


def vae(pictures: Path, folder: Path) -> None:
    """At 512x512. Finding a planted mark is reading the noise, and then all four of its words."""
    import diffusers
    import torch
    from planted import Benchmark
    from planting import planted

    from sealmark.core.keys import Key
    from sealmark.core.profiles.loaded_key import LoadedKey
    from sealmark.core.roles import View
    from sealmark.plugins.schemes.seal import whitening
    from sealmark.plugins.schemes.seal.inline import fields

    encoder, rows = diffusers.AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse"), []
    square = [p for p in real_pictures(pictures) if p.image().size == (512, 512)]
    square = [picture for picture in square if picture.space == "sd"]
    valid = np.ones((64, 64), bool)

    @torch.inference_mode()
    def encode(image: Image.Image) -> np.ndarray:
        pixels = torch.tensor(np.float32(image) / 127.5 - 1).permute(2, 0, 1)[None]
        return encoder.encode(pixels).latent_dist.mode().numpy() * encoder.config.scaling_factor

    def find(key: LoadedKey, image: Image.Image) -> None:
        fields.recent_field.cache_clear()  # every picture has a nonce, and so fields, of its own
        view = View(key.stack.inverters[0].encode([image])[0], image, valid, white=True)
        assert key.stack.detector.find(key.sampler_key, view, None, 1e-6).seal_id

    for picture in square[:: len(square) // VAE_PICTURES][:VAE_PICTURES]:
        image, stack = picture.image(), Benchmark(pictures, folder).stack(picture)
        key = LoadedKey.of(Key.random(), stack)
        latents, slow = encode(image), seconds(partial(encode, image), repeats=1)[0]
        with planted(key, picture, image, 0):
            (fast,) = seconds(partial(find, key, image), repeats=9)
        estimates = whitening.sharp(latents, valid[None]), stack.inverters[0].encode([image])
        scores = (f"{np.vdot(unit(one), picture.noise()):.0f}" for one in estimates)
        times = f"{slow:.1f} s", f"{1000 * fast:.0f} ms", f"{slow / fast:.0f}"
        rows.append([f"`{picture.path.stem}`", *times, *scores])
    head = ["Picture", "One encoding", "Finding the mark", "Ratio", "The VAE's z", "The reader's z"]
    table(head, rows)


SECTIONS = {section.__name__: section for section in (peer, vae)}

if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= SECTIONS.keys():
        raise SystemExit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    for section in sys.argv[3:] or SECTIONS:
        print(f"\n## {section}", flush=True)
        SECTIONS[section](Path(sys.argv[1]), Path(sys.argv[2]))
