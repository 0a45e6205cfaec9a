"""The DINOv2 embedder."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

from PIL.Image import Image
from pydantic import Field

from sealmark.core.arrays import Floats
from sealmark.plugins.weights import runtime
from sealmark.plugins.weights.source import ModelSource


class Dinov2:
    """Images are resized whole, to `side` by `side`: a centre crop would ignore their edges."""

    def __init__(
        self,
        model: str = "facebook/dinov2-small",
        side: Annotated[int, Field(ge=14, le=1022, multiple_of=14)] = 224,
        device: str | None = None,
    ) -> None:
        self._source = ModelSource(model)
        self.models = {"model": self._source}
        self._side, self._device = side, device

    def embed(self, images: Sequence[Image]) -> Floats:
        processor, model = self._parts
        with runtime.inference():
            inputs = processor(
                list(images),
                size={"height": self._side, "width": self._side},
                do_center_crop=False,
                return_tensors="pt",
            )
            features = model(**inputs.to(model.device)).pooler_output
            return runtime.to_array(features / features.norm(dim=1, keepdim=True))

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        device = runtime.pick_device(self._device)
        with runtime.loading(self._source) as (name, options):
            import torch
            from transformers import AutoImageProcessor, AutoModel

            processor = AutoImageProcessor.from_pretrained(name, backend="pil", **options)
            model = AutoModel.from_pretrained(name, dtype=torch.float32, **options)
            return processor, model.to(device)
