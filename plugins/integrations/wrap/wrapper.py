"""A pipeline that seals all that it makes."""

import inspect
import threading
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NoReturn

from diffusers import DiffusionPipeline

from sealmark.core.errors import RequestError
from sealmark.core.home import Home
from sealmark.core.roles import InlineSampler
from sealmark.core.sealing.sealed import Sealed
from sealmark.core.sealing.self_check import all_released, with_retries
from sealmark.plugins.integrations.wrap.attempts import Attempts, Made
from sealmark.plugins.integrations.wrap.calls import Call
from sealmark.plugins.integrations.wrap.initial_noise import InitialNoise
from sealmark.plugins.lib.pipelines.fit import generator_for
from sealmark.plugins.lib.pipelines.running import Run


class _Withheld(RequestError, AttributeError):
    pass


class SealingPipeline:
    """Call it as the pipeline. Every other attribute is the pipeline's own."""

    unwrapped: Any
    """The pipeline itself, which marks nothing."""
    _home: Home
    _last: threading.local
    _running: dict[int, Any]
    """By thread, the copy of the pipeline that its call runs on."""

    def __init__(self, home: Home, pipeline: Any) -> None:
        generator_for(home.keys.load_active().stack, pipeline)
        vars(self).update(unwrapped=pipeline, _home=home, _last=threading.local(), _running={})

    def __call__(self, *arguments: Any, seal_owner: str | None = None, **options: Any) -> Any:
        self._last.sealed, key = [], self._home.keys.load_active()
        generator = generator_for(key.stack, self.unwrapped)
        call, run = (
            Call.bind(self.unwrapped, arguments, options),
            Run(self.unwrapped, generator.family),
        )
        if (thread := threading.get_ident()) in self._running:
            raise RequestError("a callback can't call its own pipeline; wrap another for that")
        self._running[thread] = run.pipeline
        try:
            attempts = Attempts(
                key, generator, run, call, self._home.origin(seal_owner, call.alters)
            )
            output, sealed = (
                self._first_stage(attempts) if call.stops_early else self._seal(attempts)
            )
        finally:
            del self._running[thread]
        if not isinstance(output, tuple):
            output.sealed = sealed
        self._last.sealed = sealed
        return output

    def _first_stage(self, attempts: Attempts) -> tuple[Any, list[Sealed]]:
        """Its latents are still noisy. The stage that finishes them puts the mark in."""
        call, inline = attempts.call, isinstance(attempts.key.stack.sampler, InlineSampler)
        if call.values["output_type"] != "latent" or not inline:
            raise RequestError(
                "`denoising_end` leaves an unfinished image, which can't be checked; under the "
                'scheme seal-inline, give output_type="latent" and finish with a wrapped refiner'
            )
        finished = False

        def watch(scheduler: Any, output: Any, timestep: Any, sample: Any, options: Any) -> Any:
            nonlocal finished
            finished = bool(timestep == scheduler.timesteps[-1])
            return scheduler.step(output, timestep, sample, **options)

        output = attempts.run(call.values, watch)
        return self._seal(attempts) if finished else (output, [])

    def _seal(self, attempts: Attempts) -> tuple[Any, list[Sealed]]:
        make: Callable[[int], Made] = attempts.between_steps
        if not isinstance(attempts.key.stack.sampler, InlineSampler):
            make = InitialNoise(self._home, attempts)
        first = attempts.sealed(make, 1)

        def rows_of(rows: Sequence[int], attempt: int) -> list[Sealed]:
            made = first if attempt == 1 else attempts.sealed(make, attempt)
            return [made[row] for row in rows]

        hint = attempts.call.likely_cause
        chosen = all_released(with_retries(attempts.key, len(first), rows_of, hint=hint))
        return attempts.output(chosen), self._home.release(attempts.key, chosen, attempts.origin)

    @property
    def sealed(self) -> list[Sealed]:
        """The images of this thread's last call."""
        return list(getattr(self._last, "sealed", ()))

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.unwrapped.__call__)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "components":  # `from_pipe` asks for these
            raise _Withheld(
                "a pipeline built from this one's components would not mark its images; build it "
                "from `pipe.unwrapped`, and wrap it: home.wrap(Pipeline.from_pipe(pipe.unwrapped))"
            )
        pipeline = self._running.get(threading.get_ident(), self.unwrapped)
        if not inspect.ismethod(value := getattr(pipeline, name)):
            return value

        @wraps(value)
        def method(*arguments: Any, **options: Any) -> Any:
            result = value(*arguments, **options)  # `pipe = pipe.to("cuda")` must stay wrapped
            if result is pipeline:
                return self
            return self._home.wrap(result) if isinstance(result, DiffusionPipeline) else result

        return method

    def __setattr__(self, name: str, value: Any) -> None:
        """A callback changes its own call. From outside, `_interrupt` stops every call."""
        if (own := self._running.get(threading.get_ident())) is not None:
            setattr(own, name, value)
            return
        running = list(self._running.values()) if name == "_interrupt" else []
        for pipeline in (self.unwrapped, *running):
            setattr(pipeline, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.unwrapped, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`."""
        return type(self.unwrapped)

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise TypeError("a wrapped pipeline holds a key; copy `pipe.unwrapped`, and wrap the copy")

    def __repr__(self) -> str:
        return f"SealingPipeline({type(self.unwrapped).__name__})"
