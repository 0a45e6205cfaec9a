"""`home.wrap` for diffusers' pipelines."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sealmark.core.hookspecs import hookimpl
from sealmark.plugins.lib.weights.libraries import require_libraries

if TYPE_CHECKING:
    from sealmark.core.home import Home


@hookimpl(trylast=True)
def wrap_pipeline(home: Home, pipeline: object) -> object | None:
    require_libraries()
    from diffusers import DiffusionPipeline

    from sealmark.plugins.integrations.wrap.wrapper import SealingPipeline

    if isinstance(pipeline, SealingPipeline):
        return SealingPipeline(home, pipeline.unwrapped)
    return SealingPipeline(home, pipeline) if isinstance(pipeline, DiffusionPipeline) else None
