"""A folder of real pictures whose noise is known, split by seed into folds.

`index.jsonl` has each one's name, latent space and seed. NAME.webp has its pixels, and NAME.npz its
noise in eighths, (draws, channels, rows, columns): the initial noise, then any fresh noise.
"""

import json
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from sealmark.core.arrays import Floats
from sealmark.core.sealing.plan import Level, Step

SPACES = ("sd", "sdxl", "sd3", "flux", "qwen")
FOLDS = 4


@dataclass(frozen=True)
class RealPicture:
    path: Path
    space: str
    fold: int
    """Pictures that share a seed share their noise, and so their fold."""
    sampler: str
    step_count: int
    subject: str

    def image(self) -> Image.Image:
        return Image.open(self.path).convert("RGB")

    def draws(self) -> Floats:
        return np.load(self.path.with_suffix(".npz"))["noise"].astype(np.float32) / 8

    def noise(self) -> Floats:
        return self.draws()[0]

    def steps(self) -> list[Step]:
        """Of an ancestral sampler, on Stable Diffusion's schedule."""
        shares = np.cumprod(1 - np.linspace(0.00085**0.5, 0.012**0.5, 1000) ** 2)
        times = np.linspace(999, 0, self.step_count)
        sigmas = [*np.exp(np.interp(times, range(1000), np.log(1 / shares - 1) / 2)), 0]
        return [
            Step(
                Level(1, a),
                Level(1, b),
                b if self.sampler == "lcm" else b * (1 - b**2 / a**2) ** 0.5,
            )
            for a, b in pairwise(sigmas)
        ]


def real_pictures(folder: Path, ancestral: bool = False) -> list[RealPicture]:
    """Those from deterministic samplers; or the others, which have forgotten their first noise."""
    pictures, folds, seen = [], {}, Counter[str]()
    for row in map(json.loads, (folder / "index.jsonl").read_text().splitlines()):
        space = row["latent_space"]
        fold = folds.setdefault(row["seed"], seen[space] % FOLDS)
        about = row.get("sampler", ""), row.get("steps", 0), row.get("subject", "")
        picture = RealPicture(folder / f"{row['name']}.webp", space, fold, *about)
        deterministic = len(picture.draws()) == 1
        seen[space] += deterministic
        if deterministic != ancestral:
            pictures.append(picture)
    return pictures
