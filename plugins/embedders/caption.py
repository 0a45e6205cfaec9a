"""The caption embedder: describe the image in words, then embed the words."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from PIL.Image import Image
from pydantic import Field, PositiveFloat
from scipy.special import softmax

from sealmark.core.arrays import Floats, checked
from sealmark.plugins.lib.weights import memory, runtime
from sealmark.plugins.lib.weights.loading import load
from sealmark.plugins.lib.weights.quiet import loaded_once
from sealmark.plugins.lib.weights.source import ModelSource

_REQUEST = "Describe this image in one short sentence."
"""Keys depend on it, so it never changes."""
_LARGE = ("blip-2",)
"""These take 15 GB in float32, so they follow the denoiser's precision."""


class CaptionEmbedder:
    """Averages the best beam captions, weighted by softmax(log-probability / temperature).

    One caption is brittle: a single changed word can move its vector by 60 degrees.
    """

    def __init__(
        self,
        captioner: str = "Salesforce/blip-image-captioning-base",
        encoder: str = "sentence-transformers/all-mpnet-base-v2",
        captions: Annotated[int, Field(ge=1, le=32)] = 6,
        temperature: PositiveFloat = 2.0,
        max_tokens: Annotated[int, Field(ge=1, le=256)] = 30,
        device: str | None = None,
        dtype: str | None = None,
    ) -> None:
        self.models = {"captioner": ModelSource(captioner), "encoder": ModelSource(encoder)}
        self._captions, self._temperature, self._max_tokens = captions, temperature, max_tokens
        self._device, self._dtype, self.limits = device, dtype, memory.Limits()
        self._recent: dict[str, Floats] = {}

    @memory.halving
    def embed(self, images: Sequence[Image]) -> Floats:
        texts, log_probabilities = self._caption(images)
        vectors = self._vectors_of(texts).reshape(len(images), self._captions, -1)
        weights = softmax(log_probabilities / self._temperature, axis=1)
        mean: Floats = np.einsum("ic,icd->id", weights, vectors).astype(np.float32)
        return np.asarray(mean / np.linalg.norm(mean, axis=1, keepdims=True), np.float32)

    def _vectors_of(self, texts: Sequence[str]) -> Floats:
        """A preview and its picture mostly get the same captions, so the last call's are kept."""
        known = self._recent
        if new := sorted(set(texts) - known.keys()):
            known = known | dict(zip(new, self.embed_texts(new), strict=True))
        self._recent = {text: known[text] for text in texts}
        return np.stack([known[text] for text in texts])

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        encoder = self._encoder
        with runtime.inference():
            vectors = encoder.encode(
                list(texts), normalize_embeddings=True, show_progress_bar=False
            )
        return np.asarray(vectors, np.float32)

    def describe(self, images: Sequence[Image]) -> list[str]:
        """The likeliest caption of each image."""
        return self._caption(images)[0][:: self._captions]

    def _caption(self, images: Sequence[Image]) -> tuple[list[str], Floats]:
        """Each image's captions, best first, and their log-probabilities (count, captions)."""
        processor, model = self._captioner
        beams = self._captions
        with runtime.inference():
            asked: dict[str, Any]
            if prompt := _chat_prompt(processor):
                asked = {"images": [[image] for image in images], "text": [prompt] * len(images)}
            else:
                asked = {"images": list(images)}
            inputs = processor(**asked, return_tensors="pt").to(model.device, dtype=model.dtype)
            output = model.generate(
                **inputs,
                do_sample=False,
                num_beams=beams,
                num_return_sequences=beams,
                max_new_tokens=self._max_tokens,
                return_dict_in_generate=True,
                output_scores=True,
                **({"length_penalty": 0.0} if beams > 1 else {}),  # scores stay log-probabilities
            )
        # NaN weights still decode to words, so look at the first step's scores.
        first = checked(runtime.to_array(output.scores[0].amax(dim=1)), (None,), "captioner")
        scores = runtime.to_array(output.sequences_scores) if beams > 1 else np.zeros_like(first)
        echoed = (
            inputs["input_ids"].shape[1] if prompt and not model.config.is_encoder_decoder else 0
        )
        texts = processor.batch_decode(output.sequences[:, echoed:], skip_special_tokens=True)
        return [text.strip() for text in texts], scores.reshape(len(images), beams)

    @loaded_once
    def _captioner(self) -> tuple[Any, Any]:
        device = runtime.pick_device(self._device)

        def build(name: str, options: dict[str, Any]) -> tuple[Any, Any]:
            import transformers

            # The PIL backend resizes alike everywhere; torchvision's is used if merely installed.
            pixels = transformers.AutoImageProcessor.from_pretrained(name, backend="pil", **options)
            processor = transformers.AutoProcessor.from_pretrained(name, **options)
            if hasattr(processor, "image_processor"):
                processor.image_processor = pixels
            else:  # encoder-decoder captioners come with a bare tokenizer
                pixels.batch_decode = processor.batch_decode
                processor = pixels
            if hasattr(pixels, "do_image_splitting"):  # into 17 tiles, for the sake of small print
                pixels.do_image_splitting = False
            is_large = transformers.AutoConfig.from_pretrained(name, **options).model_type in _LARGE
            dtype = runtime.pick_dtype(self._dtype if is_large else "float32", device, "bfloat16")
            kind = transformers.AutoModelForImageTextToText
            return processor, kind.from_pretrained(name, dtype=dtype, **options).to(device)

        return load(self.models["captioner"], build)

    @loaded_once
    def _encoder(self) -> Any:
        return self.load_encoder()

    def load_encoder(self) -> Any:
        """A `SentenceTransformer` that is the caller's own, to train."""
        device = runtime.pick_device(self._device)

        def build(name: str, options: dict[str, Any]) -> Any:
            import torch
            from sentence_transformers import SentenceTransformer

            kind = {"dtype": torch.float32}
            return SentenceTransformer(name, device=str(device), model_kwargs=kind, **options)

        # A cache that was filled by transformers alone lacks this, and would get another pooling.
        self.models["encoder"].file("modules.json")
        return load(self.models["encoder"], build)


def _chat_prompt(processor: Any) -> str | None:
    """A chat model has to be asked for a caption."""
    if not getattr(processor, "chat_template", None):
        return None
    content = [{"type": "image"}, {"type": "text", "text": _REQUEST}]
    messages = [{"role": "user", "content": content}]
    return str(processor.apply_chat_template(messages, add_generation_prompt=True))
