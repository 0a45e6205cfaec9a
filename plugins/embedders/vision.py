"""Embedders on transformers' vision models."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from PIL.Image import Image, Resampling
from pydantic import Field

from sealmark.core.arrays import Floats
from sealmark.core.errors import ModelError
from sealmark.plugins.lib.weights import memory, runtime
from sealmark.plugins.lib.weights.loading import load
from sealmark.plugins.lib.weights.quiet import loaded_once
from sealmark.plugins.lib.weights.source import ModelSource

_USUAL_SIDE = 224


class VisionEmbedder:
    """Images are resized whole, to `side` by `side`: a centre crop would ignore their edges.

    By default that is the side that the model was trained at. With a `resolution`, they are first
    reduced to that side, so that fine texture has no say in their meaning.
    """

    def __init__(
        self,
        model: str = "openai/clip-vit-base-patch32",
        side: Annotated[int, Field(ge=8, le=1024)] | None = None,
        resolution: Annotated[int, Field(ge=8, le=1024)] | None = None,
        device: str | None = None,
    ) -> None:
        self._source = ModelSource(model)
        self.models = {"model": self._source}
        self._side, self._resolution, self._device = side, resolution, device
        self.limits = memory.Limits()

    @memory.halving
    def embed(self, images: Sequence[Image]) -> Floats:
        processor, model, features = self._parts
        config = getattr(model.config, "vision_config", model.config)
        side = self._side or getattr(config, "image_size", _USUAL_SIDE)
        resample = Resampling(getattr(processor, "resample", None) or Resampling.BICUBIC)
        if self._resolution:
            images = [i.resize((self._resolution,) * 2, Resampling.LANCZOS) for i in images]
        with runtime.inference():
            inputs = processor(
                [image.resize((side, side), resample) for image in images],
                do_resize=False,
                do_center_crop=False,
                return_tensors="pt",
            )
            if side != getattr(config, "image_size", side) and hasattr(config, "patch_size"):
                inputs["interpolate_pos_encoding"] = True
            rows = features(**inputs.to(model.device)).flatten(1)
            return runtime.to_array(rows / rows.norm(dim=1, keepdim=True))

    @loaded_once
    def _parts(self) -> tuple[Any, Any, Callable[..., Any]]:
        device = runtime.pick_device(self._device)

        def build(name: str, options: dict[str, Any]) -> tuple[Any, Any, Any]:
            import torch
            from transformers import AutoImageProcessor, AutoModel

            processor = AutoImageProcessor.from_pretrained(name, backend="pil", **options)
            model, loaded = AutoModel.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True, **options
            )
            return processor, model.to(device), loaded

        processor, model, loaded = load(self._source, build)
        # Weights that a checkpoint lacks are drawn at random, anew in every process.
        # A classifier's checkpoint lacks the pooler.
        if random := [key for key in loaded["missing_keys"] if not key.startswith("pooler.")]:
            raise ModelError(f"model {self._source.location} lacks {min(random)}; use another")
        forward = getattr(model, "get_image_features", model)

        def features(**inputs: Any) -> Any:
            output = forward(**inputs)
            if not loaded["missing_keys"] and output.get("pooler_output") is not None:
                return output.pooler_output
            return output.last_hidden_state[:, 0]

        return processor, model, features


class Dinov2(VisionEmbedder):
    def __init__(
        self,
        model: str = "facebook/dinov2-small",
        side: Annotated[int, Field(ge=14, le=1022, multiple_of=14)] = 224,
        resolution: Annotated[int, Field(ge=8, le=1024)] | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(model, side, resolution, device)
