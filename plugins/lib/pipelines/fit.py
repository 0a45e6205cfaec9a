"""Whether a user's pipeline works in the latents of a key's model."""

import re
from typing import Any

from sealmark.core.errors import RequestError
from sealmark.core.profiles.stack import Stack
from sealmark.plugins.lib.pipelines.family import latent_shape
from sealmark.plugins.lib.pipelines.generator import PipelineGenerator


def generator_for(stack: Stack, pipeline: Any) -> PipelineGenerator:
    name, model = type(pipeline).__name__, stack.profile.model
    if not hasattr(pipeline, "prepare_latents"):
        raise RequestError(f"{name} works on no latents; use `home.generate` instead")
    if not isinstance(generator := stack.generator, PipelineGenerator):
        raise RequestError(f"the key is for {model}, which is no {name}; use that model's home")
    family = generator.family
    if not any(
        re.fullmatch(rf"({family.relatives}).*Pipeline", kind.__name__)
        for kind in type(pipeline).__mro__
    ):
        raise RequestError(
            f"the key is for {model}, a {family.pipeline_class}, and this is a {name}; wrap one of "
            "that family"
        )
    size = generator.sizes[0]
    channels, rows, _ = generator.noise_shape(size)
    own = latent_shape(pipeline.vae.config)[0], size.height // pipeline.vae_scale_factor
    if own != (channels, rows):
        raise RequestError(f"this pipeline's latents are not those of {model}; use its own home")
    return generator
