"""A folder of real pictures whose noise is known, split by seed into folds.

`index.jsonl` has each one's name, latent space and seed. NAME.webp has its pixels, and NAME.npz its
noise in eighths, (draws, channels, rows, columns): the initial noise, then any fresh noise.
"""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from sealmark.core.arrays import Floats

SPACES = ("sd", "sdxl", "sd3", "flux", "qwen")
FOLDS = 4


@dataclass(frozen=True)
class RealPicture:
    path: Path
    space: str
    fold: int
    """Pictures that share a seed share their noise, and so their fold."""

    def image(self) -> Image.Image:
        return Image.open(self.path).convert("RGB")

    def draws(self) -> Floats:
        return np.load(self.path.with_suffix(".npz"))["noise"].astype(np.float32) / 8

    def noise(self) -> Floats:
        return self.draws()[0]


def real_pictures(folder: Path) -> list[RealPicture]:
    """Those from deterministic samplers: the others have forgotten their initial noise."""
    pictures, folds, seen = [], {}, Counter[str]()
    for row in map(json.loads, (folder / "index.jsonl").read_text().splitlines()):
        space = row["latent_space"]
        fold = folds.setdefault(row["seed"], seen[space] % FOLDS)
        picture = RealPicture(folder / f"{row['name']}.webp", space, fold)
        if len(picture.draws()) == 1:
            pictures.append(picture)
            seen[space] += 1
    return pictures
