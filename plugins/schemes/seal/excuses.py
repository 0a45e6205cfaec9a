"""When SEAL's detectors decline to accuse. A false accusation is worse than a miss.

An image that has lost its colour or its highlights may well mean something else to the embedder.
"""

from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np
from PIL import Image, ImageChops, ImageEnhance, ImageOps

from sealmark.core.roles import Accusation
from sealmark.core.verdict import Finding, Findings

_MAX_CLIPPED = 0.08
_WEAKER = 0.6


class Excuses:
    """Makes a detector `Lenient`."""

    def excuse(self, accusation: Accusation) -> tuple[Findings, str] | None:
        findings = accusation.findings
        if findings.region == Finding.FAIL:
            if not is_monochrome(accusation.image):
                return None
            # Where the mark lay in the colour, it went with it. Nor may such an image pass.
            note = "It has no colour of its own, so a gap in the mark proves nothing."
            return Findings(Finding.PASS), note
        if (reason := self._why_meaning_moved(accusation)) is None:
            return None
        note = f"{reason}, so a change of meaning proves nothing."
        return replace(findings, content=Finding.UNDECIDED), note

    def restorations(self, image: Image.Image) -> list[Image.Image]:
        """What a darkened, faded or auto-levelled image may have looked like before."""
        stretched = ImageOps.autocontrast(image, cutoff=0.5, preserve_tone=True)
        peak = float(np.percentile(np.asarray(image).max(axis=2), 99))
        brightened = ImageEnhance.Brightness(image).enhance(235 / max(peak, 1))
        saturated = [ImageEnhance.Color(image).enhance(factor) for factor in (2, 4)]
        # Auto-levels stretches the channels that were weak, so try each one or two weaker again.
        gains = [gain for gain in product((1, _WEAKER), repeat=3) if len(set(gain)) > 1]
        pixels = np.asarray(image)
        balanced = [Image.fromarray((pixels * gain).round().astype(np.uint8)) for gain in gains]
        return [stretched, brightened, *saturated, *balanced]

    def _why_meaning_moved(self, accusation: Accusation) -> str | None:
        if accusation.cropped:
            return "Part of it is missing"
        if is_monochrome(accusation.image):
            return "It has no colour of its own"
        if clipped(accusation.image).mean() > _MAX_CLIPPED:
            return "Much of it is white or overexposed"
        judgements = accusation.rejudge(self.restorations(accusation.image))
        if any(judgement.content == Finding.PASS for judgement in judgements):
            return "It matches once its brightness or colour is restored"
        return None


def clipped(image: Image.Image) -> np.typing.NDArray[np.bool_]:
    """The pixels with a channel at white, or as near it as compression leaves one."""
    return np.asarray(reduce(ImageChops.lighter, image.split())) >= 250


def is_monochrome(image: Image.Image) -> bool:
    """Whether brightness alone explains the colours, as in grey and sepia copies."""
    small = image.resize((16, 16), Image.Resampling.BOX).convert("YCbCr")  # drops chroma noise
    pixels = np.asarray(small, np.float64).reshape(-1, 3)
    curve, chroma = np.vander(pixels[:, 0] / 255, 4), pixels[:, 1:] - 128
    unexplained = chroma - curve @ np.linalg.lstsq(curve, chroma)[0]
    # In levels. Compression leaves more of an error the stronger the tint is.
    allowance = min(2.4, 0.6 + 0.1 * np.sqrt(np.mean(chroma**2)))
    return bool(np.sqrt(np.mean(unexplained**2)) < allowance)
