"""Filters that turn a noise estimate into a unit vector. None of them sees the key.

Dotted with keyed Gaussians, any such vector is standard normal, so they may adapt to the image
as they like without touching the false-positive rate.
"""

import numpy as np
import scipy
from scipy import fft

from sealmark.core.arrays import Floats, Mask, unit
from sealmark.core.roles import View

_SPACE = (-2, -1)
_TINY = 1e-20
_ENCODED_WEIGHT = np.float32(0.6)


def smooth(values: Floats, sigma: float) -> Floats:
    smoothed: Floats = scipy.ndimage.gaussian_filter(values, sigma, axes=_SPACE, truncate=3)
    return smoothed


def detail(estimates: Floats, valid: Mask, sigma: float = 2.0) -> Floats:
    """Estimates (..., channels, height, width) less their local mean; zero where not valid."""
    weight = valid[..., None, :, :].astype(np.float32)
    mean = smooth(estimates * weight, sigma) / np.maximum(smooth(weight, sigma), 1e-3)
    return np.asarray((estimates - mean) * weight, np.float32)


def level(values: Floats, sigma: float = 1.5) -> Floats:
    """Divide by the local RMS, so that edges don't drown quiet areas. Flat areas stay quiet."""
    power = smooth(np.mean(values**2, axis=-3, keepdims=True), sigma)
    floor = 0.1 * power.mean(axis=_SPACE, keepdims=True) + _TINY
    levelled: Floats = values / np.sqrt(power + floor)
    return levelled


def flatten_spectrum(values: Floats) -> Floats:
    """Even out the power over frequency and channel, which also undoes blur."""
    spectrum = fft.dctn(values, axes=_SPACE, norm="ortho").astype(np.float32)
    power = smooth(spectrum**2, 3)
    floor = 0.1 * np.median(power, axis=(-3, *_SPACE), keepdims=True) + _TINY
    flat = fft.idctn(spectrum / np.sqrt(power + floor), axes=_SPACE, norm="ortho")
    return flat.astype(np.float32)


def sharp(estimate: Floats, valid: Mask) -> Floats:
    """For an image whose fine detail is its own: every frequency gets an equal say."""
    flat = flatten_spectrum(level(detail(estimate, valid, 3)))
    return level(flat * valid[..., None, :, :])


def soft(estimate: Floats, valid: Mask) -> Floats:
    """For a compressed or noisy image: trust the strong channels, and the finest detail less."""
    values = level(detail(estimate, valid))
    flat = values.reshape(len(values), -1)
    strengths, axes = np.linalg.eigh(flat @ flat.T)
    mixer = axes * np.sqrt(strengths.clip(0)) @ axes.T
    softened: Floats = smooth((mixer @ flat).reshape(values.shape), 0.45) * valid
    return softened


def candidates(view: View) -> Floats:
    """The filtered estimates (count, *shape) that a detector may choose between."""
    if view.white:
        return (view.estimate * view.valid)[None]
    filtered = unit(np.stack([whiten(view.estimate, view.valid) for whiten in (sharp, soft)]))
    if view.encoded is None:
        return filtered
    # The denoiser loses the mark in worn, plain areas where the bare latents still hold it.
    bare = unit(np.stack([whiten(view.encoded, view.valid) for whiten in (sharp, soft)]))
    return filtered + _ENCODED_WEIGHT * bare
