"""The CLIP score: how well an image fits its prompt."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image

from sealmark.core.arrays import Floats
from sealmark.core.errors import ModelError
from sealmark.plugins.lib.weights import runtime
from sealmark.plugins.lib.weights.loading import load
from sealmark.plugins.lib.weights.quiet import loaded_once
from sealmark.plugins.lib.weights.source import ModelSource


class ClipScorer:
    def __init__(self, model: str, device: str | None = None) -> None:
        self.source, self._device = ModelSource(model), device
        if "text_config" not in self.source.read_json("config.json"):
            raise ModelError(f"model {self.source.location} reads no text; name a CLIP model")

    def score(self, images: Sequence[Image], prompts: Sequence[str]) -> Floats:
        """100 times the cosine between each image and its prompt."""
        processor, tokenizer, model = self._parts
        length = model.config.text_config.max_position_embeddings
        with runtime.inference():
            options = {"padding": "max_length", "truncation": True, "max_length": length}
            output = model(
                **processor(list(images), return_tensors="pt").to(model.device),
                **tokenizer(list(prompts), return_tensors="pt", **options).to(model.device),
            )
            return runtime.to_array(100 * (output.image_embeds * output.text_embeds).sum(dim=1))

    @loaded_once
    def _parts(self) -> tuple[Any, Any, Any]:
        device = runtime.pick_device(self._device)

        def build(name: str, options: dict[str, Any]) -> tuple[Any, Any, Any]:
            import torch
            from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

            return (
                AutoImageProcessor.from_pretrained(name, backend="pil", **options),
                AutoTokenizer.from_pretrained(name, **options),
                AutoModel.from_pretrained(name, dtype=torch.float32, **options).to(device),
            )

        return load(self.source, build)
