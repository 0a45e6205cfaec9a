"""Every embedder with every hasher, on `mini`: pairings.py FOLDER [SCHEME]...

Each pair gets a key as a user would make it, with a short calibration where it has no thresholds.
"""

import sys
from pathlib import Path

import numpy as np
from corpus import PROMPTS, table

from sealmark.core.discovery import load_plugins
from sealmark.core.errors import CalibrationError
from sealmark.core.keys import Key
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import StackBuilder
from sealmark.core.sealing.sealed import Sealed
from sealmark.core.sealing.steps import Request
from sealmark.plugins.lib.calibration.procedure import fit
from sealmark.plugins.mini.preset import PROMPTS as ALL_PROMPTS
from sealmark.registry.store import Store

EMBEDDERS = {
    "caption": [],
    "dinov2": ["embedder.name=dinov2"],
    "vision": ["embedder.name=vision", "embedder.model=google/vit-base-patch16-224"],
}
HASHERS = ("simhash", "cross-polytope", "super-bit")
FITTED, TRIED = 12, 4


def pairings(folder: Path, scheme: str) -> None:
    catalog, rows = load_plugins(), []
    builder = StackBuilder(catalog)
    for embedder, settings in EMBEDDERS.items():
        calibration, row = None, [f"`{embedder}`"]
        for hasher in HASHERS:
            random = np.random.default_rng(1)
            profile = compose(
                builder, "mini", scheme, settings=[*settings, f"hasher.name={hasher}"]
            )
            size = builder.assemble(profile).generator.sizes[0]
            others = random.permutation(sorted({*ALL_PROMPTS} - {*PROMPTS}))[:FITTED].tolist()
            requests = [Request(prompt, seed, size) for seed, prompt in enumerate(others)]
            try:  # thresholds belong to the embedder, so the next hasher inherits them
                calibration = profile.calibration or calibration
                calibration = calibration or fit(builder, profile, Key.random(), requests, random)
            except CalibrationError as error:
                row.append(f"Refused: {error}")
                continue
            store = Store(folder / f"{scheme}-{embedder}-{hasher}", catalog)
            store.create(builder.assemble(profile.calibrated(calibration)))
            home = store.open()
            made = home.generate_many(PROMPTS[:: len(PROMPTS) // TRIED], seed=800_000)
            images = [one.png for one in made if isinstance(one, Sealed)]
            row.append(f"{sum(one.ok for one in store.open().verify_many(images))} of {TRIED}")
        rows.append(row)
    table([f"`{scheme}`", *(f"`{hasher}`" for hasher in HASHERS)], rows)


if __name__ == "__main__":
    for name in sys.argv[2:] or ("seal-inline", "seal-beacon", "seal"):
        pairings(Path(sys.argv[1]), name)
