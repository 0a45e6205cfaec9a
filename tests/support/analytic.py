"""The exact denoiser for latents that are a known mean plus Gaussian detail."""

from contextlib import contextmanager
from unittest import mock

import torch

from sealmark.plugins.lib.schedulers.levels import level_at, prediction_weights


def answer(scheduler, sample, timestep, mean=0.0, variance=0.3):
    """What a perfect model would output for this sample."""
    level = level_at(scheduler, float(timestep))
    gain = level.signal * variance / level.variance(variance)
    clean = mean + gain * (sample - level.signal * mean)
    of_sample, of_output = prediction_weights(scheduler, level)
    return (clean - of_sample * sample) / of_output


@contextmanager
def unet(pipeline, mean=0.0, variance=0.3):
    """In place of the forward pass of a UNet that predicts the noise."""
    shares = pipeline.scheduler.alphas_cumprod

    def forward(sample, timestep, *_, **__):
        share = shares[torch.as_tensor(timestep).round().long()]
        spread = share * variance + 1 - share
        return ((sample - share.sqrt() * mean) * (1 - share).sqrt() / spread,)

    with mock.patch.object(pipeline.unet, "forward", forward):
        yield
