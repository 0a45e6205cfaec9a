"""The arguments of one call to a pipeline, and what they mean for each image."""

import hashlib
import inspect
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from PIL.Image import Image

from sealmark.core.errors import RequestError
from sealmark.core.keys import encode_labels

_SEED_BITS = 48
_BY_PROMPT = re.compile(r"(negative_)?(pooled_)?prompt(_\d|_embeds)?")
_CALLBACKS = ("callback", "callback_on_step_end")
_GRIDS = ("timesteps", "sigmas")
_NO_EFFECT_ON_A_PICTURE = ("output_type", "return_dict", "generator", "num_images_per_prompt")


@dataclass(frozen=True)
class Call:
    values: Mapping[str, Any]
    """By name, with the pipeline's defaults."""
    size: tuple[int, int]
    prompts: int

    @classmethod
    def bind(cls, pipeline: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Self:
        bound = inspect.signature(pipeline.__call__).bind(*arguments, **options)
        bound.apply_defaults()
        values = dict(bound.arguments)
        values |= values.pop("kwargs", {})
        if values.pop("latents") is not None:
            raise RequestError(
                "`latents` would replace the noise that carries the mark; give a `generator`"
            )
        if values.get("image") is not None:
            raise RequestError("image-to-image starts from no noise of ours, so it can't be marked")
        if (values.get("denoising_end") or 1) < 1:
            raise RequestError("`denoising_end` leaves an unfinished image, which can't be checked")
        if values["output_type"] not in ("pil", "np", "pt", "latent"):
            raise RequestError("output_type is not one of pil, np, pt and latent; choose one")
        prompt = values["prompt"] if values["prompt"] is not None else values["prompt_embeds"]
        if not (prompts := 1 if isinstance(prompt, str) else 0 if prompt is None else len(prompt)):
            raise RequestError("there is no prompt; give `prompt` or `prompt_embeds`")
        return cls(values, _size(pipeline, values["width"], values["height"]), prompts)

    @property
    def count(self) -> int:
        return self.prompts * self._repeats

    @property
    def steps(self) -> int:
        grids = (len(grid) for name in _GRIDS if (grid := self.values.get(name)) is not None)
        return int(next(grids, self.values["num_inference_steps"]))

    def prompt(self, row: int) -> str:
        prompts = self._by_prompt([row]).get("prompt")
        return str(prompts[0]) if prompts else ""

    def draw_seeds(self) -> list[int]:
        """From the caller's generators, or torch's own: where the pipeline would draw its noise."""
        given = self.values["generator"]
        sources = given if isinstance(given, list) else [given] * self.count
        if len(sources) != self.count:
            raise RequestError(f"{len(sources)} generators for {self.count} images; give one each")
        return [
            int(torch.randint(2**_SEED_BITS, (), generator=g, device=g.device if g else "cpu"))
            for g in sources
        ]

    def variation(self, row: int, state: bytes) -> bytes:
        """A digest of all that can change this row's picture.

        Two pictures must never share a nonce. What can't be read, such as a callback, may do
        anything, so it counts as fresh randomness.
        """
        values = {**self.values, **self._by_prompt([row])}
        values |= dict(zip(("width", "height"), self.size, strict=True))
        total = hashlib.sha256(state)
        for name in sorted(values.keys() - set(_NO_EFFECT_ON_A_PICTURE)):
            total.update(encode_labels(name, _readable(values[name])))
        return total.digest()

    def for_rows(self, rows: Sequence[int]) -> dict[str, Any]:
        options = {**self.values, "generator": None}
        if len(rows) < self.count:
            options |= self._by_prompt(rows) | {"num_images_per_prompt": 1}
        return options

    def for_draft(self, rows: Sequence[int], steps: int) -> dict[str, Any]:
        options = self.for_rows(rows) | {"output_type": "latent"}
        unset = _CALLBACKS if steps == self.steps else (*_CALLBACKS, *_GRIDS)
        options |= {name: None for name in unset if name in options}
        return options if steps == self.steps else options | {"num_inference_steps": steps}

    @property
    def _repeats(self) -> int:
        return int(self.values["num_images_per_prompt"] or 1)

    def _by_prompt(self, rows: Sequence[int]) -> dict[str, Any]:
        """The arguments that have an entry for each prompt, with one for each of these rows."""
        picks = [row // self._repeats for row in rows]
        picked: dict[str, Any] = {}
        for name, value in self.values.items():
            if not _BY_PROMPT.fullmatch(name) or value is None:
                continue
            if isinstance(value, str):
                picked[name] = [value] * len(rows)
            elif len(value) == self.prompts:
                picked[name] = value[picks] if torch.is_tensor(value) else [value[i] for i in picks]
        return picked


def _size(pipeline: Any, width: int | None, height: int | None) -> tuple[int, int]:
    if cells := getattr(pipeline, "default_sample_size", None):
        side = cells * pipeline.vae_scale_factor
        return width or side, height or side
    if width and height:  # Stable Diffusion drops either without the other
        return width, height
    rows, columns = np.broadcast_to(pipeline.unet.config.sample_size, 2).tolist()
    return columns * pipeline.vae_scale_factor, rows * pipeline.vae_scale_factor


def _readable(value: object) -> bytes:
    if value is None or isinstance(value, str | int | float | np.generic):
        return ascii(value).encode()
    if isinstance(value, Mapping):
        return _readable(list(value.items()))
    if isinstance(value, list | tuple):
        return encode_labels(*map(_readable, value))
    if isinstance(value, torch.Tensor):
        value = value.detach().float().cpu().numpy()
    if isinstance(value, np.ndarray | Image):
        return encode_labels(*np.shape(np.asarray(value)), value.tobytes())
    return secrets.token_bytes(32)
