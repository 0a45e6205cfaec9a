"""Lends a user's loaded networks to the self-check, where they are what the verifier will use."""

import copy
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import torch
from safetensors import safe_open

from sealmark.plugins.integrations.wrap.state import (
    PipelineState,
    fused_adapters,
    plain_name,
    sample,
)
from sealmark.plugins.lib.pipelines.family import Schedule
from sealmark.plugins.lib.pipelines.generator import PipelineGenerator
from sealmark.plugins.lib.pipelines.weights import Weights
from sealmark.plugins.lib.weights.source import ModelSource

_ROUNDING = 0.01
"""Of a weight's length. bfloat16 rounds by less, even after a LoRA is fused into it."""
_log = logging.getLogger(__name__)


class _Borrowed(Weights):
    """Whatever is not lent comes from the home's own copy of the model."""

    def __init__(self, own: Weights, pipeline: Any | None, vae: Any | None) -> None:
        self.source, self.family = own.source, own.family
        self._own, self._pipeline, self._vae = own, pipeline, vae

    @cached_property
    def vae(self) -> Any:
        return self._own.vae if self._vae is None else self._vae

    @cached_property
    def pipeline(self) -> Any:
        return self._own.pipeline if self._pipeline is None else self._pipeline

    @cached_property
    def schedule(self) -> Schedule:
        return self._own.schedule

    @contextmanager
    def bare(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(torch.compiler.set_stance("force_eager"))  # or it would recompile
            for network in self.pipeline.components.values():
                for layer in network.modules() if isinstance(network, torch.nn.Module) else ():
                    if "merged_adapters" in vars(layer):
                        stack.enter_context(_without_adapters(layer))
            yield


class SharedWeights:
    def __init__(self) -> None:
        self._saved: dict[tuple[str, str], dict[str, torch.Tensor]] = {}
        self._last: tuple[object, PipelineGenerator] | None = None

    def borrow(
        self, own: PipelineGenerator, pipeline: Any, state: PipelineState, inverting: bool
    ) -> PipelineGenerator:
        """The home's generator, on as much of the pipeline as is the same model.

        Unless the self-check is `inverting`, only the VAE is needed, to decode drafts.
        """
        situation = (
            own,
            inverting,
            state.digest,
            pipeline._execution_device,
            *pipeline.components.values(),
        )
        if self._last and self._last[0] == situation:
            return self._last[1]
        name, vae, source = own.family.denoiser, pipeline.vae, own.weights.source
        networks = [name, *(part for part in state.samples if part.startswith("text_encoder"))]
        lends = not inverting or (
            _runs_bare(pipeline, name, source)
            and all(self._is_saved(source, network, state) for network in networks)
        )
        if not lends:
            _log.warning(
                "This pipeline is not the key's model, %s, as it was saved. That is loaded beside "
                "it, to check each image as a verifier will.",
                source.location,
            )
        lends_vae = (
            vae.dtype == torch.float32
            and not (hasattr(vae, "_hf_hook") or getattr(vae, "use_tiling", False))
            and self._is_saved(source, "vae", state)
        )
        borrowed = copy.copy(own)
        borrowed.weights = _Borrowed(
            own.weights, pipeline if lends else None, vae if lends_vae else None
        )
        _ = borrowed.weights.vae, borrowed.weights.pipeline  # fail now, not after generating
        self._last = situation, borrowed
        return borrowed

    def _is_saved(self, source: ModelSource, component: str, state: PipelineState) -> bool:
        """Whether the component's weights are those in the model's files, up to rounding."""
        if (place := (source.pin(), component)) not in self._saved:
            self._saved[place] = _read_samples(source, component)
        saved, loaded = self._saved[place], state.samples[component]
        shared = saved.keys() & loaded.keys()  # old checkpoints name a few layers otherwise
        return 2 * len(shared) > len(saved) and all(
            saved[name].shape == loaded[name].shape
            and torch.dist(saved[name], loaded[name]) <= _ROUNDING * saved[name].norm() + 1e-6
            for name in shared
        )


def _read_samples(source: ModelSource, component: str) -> dict[str, torch.Tensor]:
    """From the files that are here already. Nothing is downloaded for this."""
    samples: dict[str, torch.Tensor] = {}
    for name, path in source.files().items():
        if (
            name.startswith(f"{component}/")
            and name.endswith(".safetensors")
            and "ema" not in path.name
        ):
            with safe_open(path, "pt") as file:
                slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118
                samples |= {
                    plain_name(key, ""): sample(part)
                    for key, part in slices.items()
                    if part.get_shape()
                }
    return samples


def _runs_bare(pipeline: Any, name: str, source: ModelSource) -> bool:
    """Whether the denoiser can be asked about the empty prompt with every addition off."""
    denoiser, index = getattr(pipeline, name), source.read_json("model_index.json")
    texts = [
        c for c, kind in index.items() if c.startswith(("text_encoder", "tokenizer")) and kind[0]
    ]
    return (
        all(getattr(pipeline, component, None) is not None for component in texts)
        and not getattr(denoiser, "is_cache_enabled", False)
        and not any("IPAdapter" in type(p).__name__ for p in denoiser.attn_processors.values())
        and not any(getattr(block, "s1", None) for block in getattr(denoiser, "up_blocks", ()))
    )


@contextmanager
def _without_adapters(layer: Any) -> Iterator[None]:
    """A fused adapter is subtracted: PEFT's own switch would unfuse it, and round the weights."""
    if fused_adapters(layer):
        with layer.register_forward_hook(_subtract_fused):
            yield
        return
    disabled, layer._disable_adapters = layer._disable_adapters, True
    try:
        yield
    finally:
        layer._disable_adapters = disabled


def _subtract_fused(layer: Any, inputs: tuple[Any, ...], output: Any) -> Any:
    for adapter in fused_adapters(layer):
        narrow = layer.lora_A[adapter](inputs[0].to(layer.lora_A[adapter].weight.dtype))
        output = output - (layer.scaling[adapter] * layer.lora_B[adapter](narrow)).to(output.dtype)
    return output
