"""A pipeline that seals all that it makes."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import diffusers
import numpy as np
from PIL.Image import Image

from sealmark.core.arrays import Floats
from sealmark.core.errors import ItemError, RequestError
from sealmark.core.home import Home
from sealmark.core.profiles.loaded_key import LoadedKey, Part
from sealmark.core.profiles.stack import Stack
from sealmark.core.sealing.steps import Request, Sealed, seal
from sealmark.plugins.integrations.wrap.borrowing import SharedWeights
from sealmark.plugins.integrations.wrap.calls import Call
from sealmark.plugins.integrations.wrap.schedulers import require_deterministic
from sealmark.plugins.integrations.wrap.state import read_state
from sealmark.plugins.lib.pipelines.family import latent_shape
from sealmark.plugins.lib.pipelines.generator import PipelineGenerator
from sealmark.plugins.lib.weights import runtime


class SealingPipeline:
    """Call it as the pipeline. Every other attribute is the pipeline's own."""

    __wrapped__: Any
    sealed: list[Sealed]
    """The last call's images, with their `seal_id`, `key_id` and `attempts`."""
    _home: Home
    _shared: SharedWeights

    def __init__(self, home: Home, pipeline: Any) -> None:
        _generator_for(home.keys.load_active().stack, pipeline)
        vars(self).update(__wrapped__=pipeline, sealed=[], _home=home, _shared=SharedWeights())

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        home, pipeline = self._home, self.__wrapped__
        vars(self)["sealed"] = []
        key = home.keys.load_active()
        generator = _generator_for(key.stack, pipeline)
        call = Call.bind(pipeline, arguments, options)
        size = home.declared_size(key, call.size)
        with runtime.inference():
            require_deterministic(pipeline, call)
            state = read_state(pipeline)
            borrowed = self._shared.borrow(
                generator, pipeline, state, not key.stack.inverters[0].reads_pixels
            )
        stack = home.builder.assemble(key.stack.profile, borrowed)
        key = replace(key, stack=stack, run_drift_check=partial(_check_unborrowed, key))
        requests = [
            Request(call.prompt(row), seed, size, call.variation(row, state.digest))
            for row, seed in enumerate(call.draw_seeds())
        ]
        renderer = _Renderer(pipeline, call, borrowed, requests)
        try:
            results = seal(key, requests, renderer)
        finally:
            pipeline.maybe_free_model_hooks()
        for result in results:
            if isinstance(result, ItemError):
                raise result
        vars(self)["sealed"] = [home.finish(one) for one in results if isinstance(one, Sealed)]
        return renderer.output

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__.__call__)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if not inspect.ismethod(value := getattr(self.__wrapped__, name)):
            return value

        @wraps(value)
        def method(*arguments: Any, **options: Any) -> Any:
            result = value(*arguments, **options)  # `pipe = pipe.to("cuda")` must stay wrapped
            return self if result is self.__wrapped__ else result

        return method

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`, and for diffusers' `from_pipe`."""
        return type(self.__wrapped__)

    def __repr__(self) -> str:
        return f"SealingPipeline({type(self.__wrapped__).__name__})"


class _Renderer:
    """Runs the user's pipeline, and keeps each row's latest image in its first run's output."""

    def __init__(
        self, pipeline: Any, call: Call, generator: PipelineGenerator, requests: Sequence[Request]
    ) -> None:
        self._pipeline, self._call, self._generator = pipeline, call, generator
        self._rows = {id(request): row for row, request in enumerate(requests)}
        self.output: Any = None

    def __call__(
        self, requests: Sequence[Request], noise: Sequence[Floats], draft: bool
    ) -> list[Image]:
        pipeline, generator = self._pipeline, self._generator
        rows = [self._rows[id(request)] for request in requests]
        batch = np.stack(noise)
        if draft:
            options = self._call.for_draft(rows, generator.steps_for_draft(self._call.steps))
            with _no_progress_bar(pipeline):
                return self._images(generator.run(pipeline, batch, **options)[0], "latent", batch)
        output = generator.run(pipeline, batch, **self._call.for_rows(rows))
        if pipeline.interrupt:
            raise ItemError("a callback interrupted the pipeline, so there is no sealed image")
        if len(output) > 1 and any(output[1] or ()):
            raise ItemError(
                "the safety checker blacked out an image, and its mark; change the prompt"
            )
        if self.output is None:
            self.output = output
        else:
            for row, image in zip(rows, output[0], strict=True):
                self.output[0][row] = image
        return self._images(output[0], self._call.values["output_type"], batch)

    def _images(self, images: Any, kind: str, noise: Floats) -> list[Image]:
        if kind == "pil":
            return list(images)
        if kind == "latent":
            return self._generator.decode(self._generator.unpacked(images, noise))
        pixels = runtime.to_array(images) if kind == "pt" else np.moveaxis(images, -1, 1)
        return runtime.to_images(2 * pixels - 1)


def _check_unborrowed(key: LoadedKey, part: Part) -> None:
    """Checking any other inverter would load the weights that were borrowed."""
    if isinstance(part, str) or part.reads_pixels:
        key.run_drift_check(part)


def _generator_for(stack: Stack, pipeline: Any) -> PipelineGenerator:
    name, model = type(pipeline).__name__, stack.profile.model
    parameters = inspect.signature(pipeline.__call__).parameters
    if "strength" in parameters or "mask_image" in parameters:
        raise RequestError(f"{name} starts from an image, not from noise, so it can't be marked")
    if "latents" not in parameters:
        raise RequestError(f"{name} takes no initial noise; use `home.generate` instead")
    if not isinstance(generator := stack.generator, PipelineGenerator):
        raise RequestError(f"the key is for {model}, which is no {name}; use that model's home")
    if not isinstance(pipeline, getattr(diffusers, wanted := generator.family.pipeline_class)):
        raise RequestError(f"the key is for {model}, a {wanted}, and this is a {name}; wrap one")
    size = generator.sizes[0]
    channels, rows, _ = generator.noise_shape(size)
    if (latent_shape(pipeline.vae.config)[0], size.height // pipeline.vae_scale_factor) != (
        channels,
        rows,
    ):
        raise RequestError(f"this pipeline's latents are not those of {model}; use its own home")
    return generator


@contextmanager
def _no_progress_bar(pipeline: Any) -> Iterator[None]:
    before = vars(pipeline).get("_progress_bar_config")
    pipeline.set_progress_bar_config(disable=True)
    try:
        yield
    finally:
        if before is None:
            del pipeline._progress_bar_config
        else:
            pipeline._progress_bar_config = before
