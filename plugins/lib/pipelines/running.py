"""One call of a diffusers pipeline, ours or a user's, on a private copy that shares its weights."""

import copy
import inspect
from collections.abc import Mapping
from functools import wraps
from typing import Any

from torch import Tensor

from sealmark.core.errors import ItemError
from sealmark.core.sealing.marking import Begin, Decode
from sealmark.plugins.lib.pipelines.family import Family
from sealmark.plugins.lib.schedulers.tap import Loop, Marker, OnStep, StartAgain, tapped


class Run(Loop):
    """A scheduler has state, and a pipeline keeps its arguments, so no two runs may share them."""

    def __init__(self, original: Any, family: Family) -> None:
        self.pipeline = copy.copy(original)
        self._scheduler, self._family = original.scheduler, family
        self._bar = getattr(original, "_progress_bar_config", {})
        self._size: dict[str, int] = {}
        self._start: Tensor | None = None
        prepare = self.pipeline.prepare_latents

        @wraps(prepare)
        def prepare_latents(*arguments: Any, **options: Any) -> Any:
            self._size = inspect.signature(prepare).bind(*arguments, **options).arguments
            made = prepare(*arguments, **options)
            if self._start is None:
                return made
            return (self._start, *made[1:]) if isinstance(made, tuple) else self._start

        vars(self.pipeline)["prepare_latents"] = prepare_latents

    def __call__(
        self, options: Mapping[str, Any], on_step: OnStep | None = None, quietly: bool = False
    ) -> Any:
        own = tapped(self._scheduler, on_step) if on_step else copy.deepcopy(self._scheduler)
        bar = {"disable": True} if quietly else self._bar
        vars(self.pipeline).update(scheduler=own, _progress_bar_config=bar)
        output = self.pipeline(**options)
        if getattr(self.pipeline, "_interrupt", False):
            raise ItemError("the pipeline was interrupted, so there is no sealed image")
        return output

    def marked(
        self, options: Mapping[str, Any], begin: Begin, decode: Decode
    ) -> tuple[Any, list[str]]:
        """The pipeline's output, and the seal id of each image."""
        marker, self._start = Marker(self, begin, decode), None
        try:
            output = self(options, marker)
        except StartAgain as again:
            self._start = again.sample
            output = self(options)
        return output, marker.seal_ids

    def step_count(self, scheduler: Any) -> int:
        return int(getattr(self.pipeline, "_num_timesteps", len(scheduler.timesteps)))

    def pack(self, latents: Tensor) -> Tensor:
        packed: Tensor = self._family.pack(latents)
        return packed

    def unpack(self, latents: Tensor) -> Tensor:
        if latents.ndim == 4:
            return latents
        patch = self._family.patch
        step = patch * self.pipeline.vae_scale_factor
        rows, columns = (int(self._size[side]) // step * patch for side in ("height", "width"))
        unpacked: Tensor = self._family.unpack(latents, rows, columns)
        return unpacked
