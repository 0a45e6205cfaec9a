"""The arguments of one call to a pipeline, and what they mean for each image."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

from sealmark.core.errors import RequestError


@dataclass(frozen=True)
class Call:
    values: Mapping[str, Any]
    """By name, with the pipeline's defaults."""
    states: Sequence[torch.Tensor]
    """Of the caller's generators, before anything was drawn."""

    @classmethod
    def bind(cls, pipeline: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Self:
        bound = inspect.signature(pipeline.__call__).bind(*arguments, **options)
        bound.apply_defaults()
        values = dict(bound.arguments)
        unknown = values.pop("kwargs", {})  # a pipeline may well ignore these
        values |= {name: value for name, value in unknown.items() if name != "denoising_end"}
        if values["output_type"] not in ("pil", "np", "pt", "latent"):
            raise RequestError("output_type is not one of pil, np, pt and latent; choose one")
        if values.get("padding_mask_crop") is not None:
            raise RequestError(
                "`padding_mask_crop` shrinks what was generated, and the mark with it; leave it out"
            )
        return cls(values, [generator.get_state() for generator in _generators(values)])

    @property
    def stops_early(self) -> bool:
        """As a base model does, which leaves the last steps to a refiner."""
        end = self.values.get("denoising_end")
        return isinstance(end, float) and 0 < end < 1

    @property
    def is_partial(self) -> bool:
        return self.values.get("mask_image") is not None

    @property
    def alters(self) -> bool:
        """Whether it starts from the caller's image.

        A ControlNet's `image` only guides a new picture, and a refiner's is an unfinished one.
        """
        values = self.values
        guides = "strength" not in values and any("conditioning_scale" in name for name in values)
        refines = values.get("denoising_start") is not None
        return self.is_partial or not (values.get("image") is None or guides or refines)

    @property
    def likely_cause(self) -> str:
        """Of a mark that is not found."""
        if self.is_partial:
            return "the mask leaves little room for a mark of its own, so try a larger one"
        if self.values.get("strength", 1) < 0.4:
            return "a low strength leaves little noise to carry the mark, so try a higher one"
        if (self.values.get("num_inference_steps") or 8) < 8:
            return "few steps leave little room for the mark, so try more"
        return ""

    def rewound(self) -> dict[str, Any]:
        """The arguments, with the generators put back, so that a seed gives its picture again."""
        for generator, state in zip(_generators(self.values), self.states, strict=True):
            generator.set_state(state)
        return dict(self.values)

    def prompt(self, row: int, count: int) -> str | None:
        prompts = self.values.get("prompt")
        if isinstance(prompts, str) or not prompts:
            return prompts or None
        return str(prompts[row * len(prompts) // count])

    def seed(self, row: int, count: int) -> int | None:
        """What the image's generator was last seeded with."""
        generators = _generators(self.values)
        return generators[row * len(generators) // count].initial_seed() if generators else None


def _generators(values: Mapping[str, Any]) -> Sequence[torch.Generator]:
    given = values.get("generator") or []
    return given if isinstance(given, list) else [given]
