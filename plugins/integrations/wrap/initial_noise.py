"""For the schemes that mark only the initial noise, and so need it to decide the picture."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from PIL.Image import Image
from torch import Tensor

from sealmark.core.arrays import Floats
from sealmark.core.errors import RequestError
from sealmark.core.home import Home
from sealmark.core.sealing.steps import Request, from_marked_noise
from sealmark.plugins.integrations.wrap.attempts import Attempts, Made
from sealmark.plugins.lib.schedulers.rehearsal import rehearse
from sealmark.plugins.lib.weights import runtime

_CALLBACKS = ("callback", "callback_on_step_end")
_GRIDS = ("timesteps", "sigmas")
_SEED_BYTES = 6


class _Seen(Exception):
    def __init__(self, requests: list[Request]) -> None:
        self.requests = requests


class InitialNoise:
    def __init__(self, home: Home, attempts: Attempts) -> None:
        self._home, self._attempts, self._values = home, attempts, attempts.call.values
        if self._values.get("latents") is not None:
            self._refuse("`latents` would replace the noise that carries the mark")
        if self._values.get("image") is not None or "strength" in self._values:
            self._refuse("this pipeline starts from an image")

    def __call__(self, attempt: int) -> Made:
        key, origin = self._attempts.key, self._attempts.origin
        return from_marked_noise(key, self._requests, attempt, origin, self._render)

    @cached_property
    def _requests(self) -> list[Request]:
        """The model's first answer shows all that shapes a picture, so it sets the nonce."""
        try:
            self._attempts.run(self._values, self._first_step)
        except _Seen as seen:
            return seen.requests
        raise RequestError("the pipeline took no step; give it at least one")

    def _first_step(
        self, scheduler: Any, output: Tensor, _: Any, sample: Tensor, options: Mapping[str, Any]
    ) -> NoReturn:
        run = self._attempts.run
        rehearsal = rehearse(scheduler, run.step_count(scheduler), options)
        if rehearsal.adds_noise:
            self._refuse(f"{type(scheduler).__name__} adds fresh noise with these settings")
        rows, columns = (
            side * run.pipeline.vae_scale_factor for side in run.unpack(sample).shape[2:]
        )
        size = self._home.declared_size(self._attempts.key, (columns, rows))
        course = repr((type(scheduler).__name__, rehearsal.steps)).encode()
        pairs = zip(runtime.to_array(sample), runtime.to_array(output), strict=True)
        raise _Seen(
            [
                Request(
                    "", int.from_bytes(_digest(own)[:_SEED_BYTES]), size, course + _digest(answer)
                )
                for own, answer in pairs
            ]
        )

    def _render(self, noise: Sequence[Floats], draft: bool) -> list[Image]:
        attempts = self._attempts
        run, generator = attempts.run, attempts.generator
        options = {
            **self._values,
            "latents": generator.initial_latents(run.pipeline, np.stack(noise)),
        }
        if not draft:
            return attempts.keep(run(options))
        options |= {name: None for name in _CALLBACKS if name in options} | {
            "output_type": "latent"
        }
        if not any(options.get(name) is not None for name in _GRIDS):
            options["num_inference_steps"] = generator.steps_for_draft(
                options["num_inference_steps"]
            )
        return attempts.decode(run.unpack(run(options, quietly=True)[0]))

    def _refuse(self, reason: str) -> NoReturn:
        raise RequestError(
            f"{reason}, and scheme {self._attempts.key.stack.profile.scheme} marks only initial "
            "noise; run `sealmark keys rotate --scheme seal-inline`"
        )


def _digest(values: Floats) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()
