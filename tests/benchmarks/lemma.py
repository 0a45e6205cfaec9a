"""The SEAL paper's closed form, to compare measurements with."""

import math

from scipy.special import bdtrc


def detection_probability(hasher, degrees: float, patches: int, cut: float) -> float:
    """Lemma 3.2: the chance that meanings `degrees` apart share as many symbols as are expected
    at `cut` degrees. It assumes a perfect inversion.
    """
    needed = math.floor(patches * hasher.collision(cut))
    return float(bdtrc(needed - 1, patches, hasher.collision(degrees)))
