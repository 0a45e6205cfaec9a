"""Concentric rings in the spectrum of one channel of the noise.

The spectrum is the orthonormal Hartley transform. It is real, so white noise gives independent
standard normal values; and a ring of one value is the same ring in the Fourier transform.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from sealmark.core.arrays import Floats, Integers
from sealmark.core.errors import ProfileError
from sealmark.core.roles import Generator


def hartley(plane: Floats) -> Floats:
    """It is its own inverse."""
    spectrum = fft.fft2(plane, norm="ortho")
    return np.asarray(spectrum.real - spectrum.imag, np.float32)


@dataclass(frozen=True)
class Rings:
    """`count` rings, a frequency wide each, from radius `first` outwards."""

    channel: int
    first: int
    count: int
    centred: bool
    """Whether phases count from the image's centre, about which it rotates, or from its corner."""

    def require_room(self, generator: Generator) -> None:
        for size in generator.sizes:
            channels, *sides = generator.noise_shape(size)
            if not -channels <= self.channel < channels:
                raise ProfileError(
                    f"the noise has no channel {self.channel}; "
                    f"keep sampler.channel under {channels}"
                )
            if (radius := self.first + self.count - 1) >= min(sides) / 2:
                raise ProfileError(
                    f"rings out to radius {radius} don't fit noise of {min(sides)} cells a side; "
                    "use fewer"
                )

    def read(self, noise: Floats) -> tuple[Floats, Integers]:
        """The spectrum's values in the rings, and the ring of each."""
        rings = self._layout(noise)
        return hartley(self._plane(noise))[rings >= 0], rings[rings >= 0]

    def write(self, noise: Floats, values: Floats) -> Floats:
        """A copy of the noise in which ring i holds `values[i]` throughout."""
        rings = self._layout(noise)
        plane = hartley(np.where(rings >= 0, values[rings], hartley(self._plane(noise))))
        written = noise.copy()
        written[self.channel] = fft.fftshift(plane) if self.centred else plane
        return written

    def _plane(self, noise: Floats) -> Floats:
        plane: Floats = noise[self.channel]
        return np.asarray(fft.ifftshift(plane), np.float32) if self.centred else plane

    def _layout(self, noise: Floats) -> Integers:
        """The ring of each frequency, or -1. They are round in cycles a cell, at any shape."""
        _, height, width = noise.shape
        radii = min(height, width) * np.hypot(fft.fftfreq(height)[:, None], fft.fftfreq(width))
        rings = np.ceil(radii.round(6)).astype(np.int64) - self.first
        return np.where((rings >= 0) & (rings < self.count), rings, -1)
