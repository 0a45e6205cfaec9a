"""How far each embedder's meaning moves, on the real pictures: embedders.py PICTURES FOLDER

FOLDER is as for `planted.py`, and keeps the stand-ins for previews. Nothing here is centred.
"""

import sys
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from corpus import table
from previews import kept_stand_in
from real_pictures import real_pictures

from sealmark.core.batches import batched
from sealmark.plugins.embedders.caption import CaptionEmbedder
from sealmark.plugins.embedders.vision import Dinov2, VisionEmbedder
from sealmark.plugins.lib import wear
from sealmark.plugins.lib.statistics import auc

SIGLIP = "google/siglip-base-patch16-224"
EMBEDDERS = {
    "DINOv2 small, reduced to 32 pixels: the default": Dinov2(side=154, resolution=32),
    "SigLIP base": VisionEmbedder(SIGLIP),
    "SigLIP base, reduced to 32 pixels": VisionEmbedder(SIGLIP, resolution=32),
    "SmolVLM 256M, one caption": CaptionEmbedder("HuggingFaceTB/SmolVLM-256M-Instruct", captions=1),
}


def angles(ones, others):
    return np.degrees(np.arccos(np.sum(ones * others, axis=1).clip(-1, 1)))


pictures, rows = real_pictures(Path(sys.argv[1])), []
previews = [kept_stand_in(picture.path, Path(sys.argv[2])) for picture in pictures]
copies = [wear.jpeg(wear.rescale(picture.image(), 0.5), 50) for picture in pictures]
pairs = [
    (a, b)
    for a, b in combinations(range(len(pictures)), 2)
    if pictures[a].subject != pictures[b].subject
]
for name, embedder in EMBEDDERS.items():
    embedder.embed(copies[:1])
    start = time.perf_counter()
    sealed, seen = (
        np.concatenate([*map(embedder.embed, batched(side))]) for side in (previews, copies)
    )
    each = (time.perf_counter() - start) / (2 * len(pictures))
    honest, other = (
        angles(sealed, seen),
        angles(
            *(
                side[list(i)]
                for side, i in zip((sealed, seen), zip(*pairs, strict=True), strict=True)
            )
        ),
    )
    spreads = (f"{one.mean():.0f} ± {one.std():.0f}" for one in (honest, other))
    rows.append([name, *spreads, f"{auc(other, honest):.3f}", f"{1000 * each:,.0f} ms"])
print(f"{len(pictures)} pictures")
table(["Embedder", "Its own worn copy", "Another subject", "AUC", "A picture"], rows)
