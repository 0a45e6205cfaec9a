"""Runs the user's pipeline for each attempt at sealing, and keeps what it returned."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL.Image import Image

from sealmark.core.errors import ItemError
from sealmark.core.profiles.loaded_key import LoadedKey
from sealmark.core.sealing.marking import Marking
from sealmark.core.sealing.sealed import Origin, Sealed
from sealmark.plugins.integrations.wrap.calls import Call
from sealmark.plugins.lib.pipelines.generator import PipelineGenerator
from sealmark.plugins.lib.pipelines.running import Run
from sealmark.plugins.lib.weights import runtime

Made = Sequence[tuple[Image, str | None]]
"""Each row's image and seal id."""


class Attempts:
    """Every attempt makes the whole batch, since any argument may have an entry for each row."""

    def __init__(
        self, key: LoadedKey, generator: PipelineGenerator, run: Run, call: Call, origin: Origin
    ) -> None:
        self.key, self.generator, self.run, self.call = key, generator, run, call
        self.origin = origin
        self._outputs: list[Any] = []

    def between_steps(self, attempt: int) -> Made:
        begin = partial(
            Marking, self.key, attempt=attempt, partial=self.call.is_partial, origin=self.origin
        )
        output, seal_ids = self.run.marked(self.call.rewound(), begin, self.decode)
        return list(zip(self.keep(output), seal_ids, strict=True))

    def sealed(self, make: Callable[[int], Made], attempt: int) -> list[Sealed]:
        made, call, key_id = make(attempt), self.call, self.key.key_id
        return [
            Sealed.of(
                image,
                call.prompt(row, len(made)),
                call.seed(row, len(made)),
                attempt,
                key_id,
                seal_id,
            )
            for row, (image, seal_id) in enumerate(made)
        ]

    def keep(self, output: Any) -> list[Image]:
        """The images of one attempt's output, as a verifier would get them."""
        if len(output) > 1 and any(output[1] or ()):
            raise ItemError(
                "the safety checker blacked out an image, and its mark; change the prompt"
            )
        self._outputs.append(output)
        images, kind = output[0], self.call.values["output_type"]
        if kind == "pil":
            return list(images)
        if kind == "latent":
            return self.decode(self.run.unpack(images))
        pixels = runtime.to_array(images) if kind == "pt" else np.moveaxis(images, -1, 1)
        return runtime.to_images(2 * pixels - 1)

    def output(self, chosen: Sequence[Sealed]) -> Any:
        """The pipeline's own kind of output, with each row from the attempt that was chosen."""
        first = self._outputs[0]
        for row, sealed in enumerate(chosen):
            if sealed.attempts > 1:
                first[0][row] = self._outputs[sealed.attempts - 1][0][row]
        return first

    def decode(self, latents: torch.Tensor) -> list[Image]:
        """By the user's VAE; or by the home's, where theirs would have to be converted first."""
        vae, family = self.run.pipeline.vae, self.generator.family
        if family.vae_overflows and vae.dtype == torch.float16 and vae.config.get("force_upcast"):
            return self.generator.decode(runtime.to_array(latents))
        with torch.no_grad():
            # A GPU that can decode the finished batch can decode its previews.
            parts = torch.split(
                latents.float(), 1 if latents.device.type == "cpu" else len(latents)
            )
            pixels = torch.cat([family.pixels(vae, part) for part in parts])
        return runtime.to_images(runtime.to_array(pixels))
