"""One pass over a pipeline's networks, to see what they are at the moment of a call."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from sealmark.core.keys import encode_labels

_SAMPLED = 64
_INCIDENTAL = ("", "base_layer", "_orig_mod", "text_model")


@dataclass(frozen=True)
class PipelineState:
    digest: bytes
    """It changes with the scheduler, the weights, and adapters and their scales."""
    samples: dict[str, dict[str, torch.Tensor]]
    """By component and the name in its checkpoint: a sample of each weight, without adapters."""


def sample(weights: Any) -> torch.Tensor:
    """The start of the first row and of the last. It takes a tensor, or a slice of a file."""
    rows = (weights[:1], weights[-1:])
    return torch.cat([row.flatten()[:_SAMPLED] for row in rows]).detach().float().cpu()


def fused_adapters(layer: Any) -> list[str]:
    """Those that are added into a PEFT layer's own weights."""
    return list(vars(layer).get("merged_adapters", ()))


def read_state(pipeline: Any) -> PipelineState:
    scheduler = pipeline.scheduler
    settings = {name: value for name, value in scheduler.config.items() if name[0] != "_"}
    settings.pop("lower_order_final", None)  # a call may rewrite it, to suit its own steps
    total = hashlib.sha256(f"{type(scheduler)} {sorted(settings.items())}".encode())
    samples: dict[str, dict[str, torch.Tensor]] = {}
    for component, network in sorted(pipeline.components.items()):
        if not isinstance(network, torch.nn.Module):
            continue
        found = samples[component] = {}
        for path, module in network.named_modules():
            total.update(json.dumps([path, *_settings(module)]).encode())
            offloaded = getattr(getattr(module, "_hf_hook", None), "weights_map", None)
            for name, parameter in module.named_parameters(recurse=False):
                weights = (
                    offloaded[name] if parameter.is_meta and offloaded is not None else parameter
                )
                if weights.is_meta:  # it can't be read, so it may be anything
                    total.update(secrets.token_bytes(32))
                elif weights.ndim:
                    found[plain_name(path, name)] = values = sample(weights)
                    total.update(encode_labels(*weights.shape, values.numpy().tobytes()))
        for path, module in network.named_modules():
            for adapter in fused_adapters(module):
                if not (delta := module.get_delta_weight(adapter)).is_meta:
                    found[plain_name(path, "weight")] -= sample(delta)
    return PipelineState(total.digest(), samples)


def plain_name(path: str, name: str) -> str:
    """Without what PEFT, torch.compile and some versions of transformers put into it."""
    parts = (*path.split("."), name)
    return ".".join(part for part in parts if part not in _INCIDENTAL)


def _settings(module: torch.nn.Module) -> Iterator[object]:
    """Its plain attributes, which is where adapters' scales and FreeU's factors are."""
    for name, value in sorted(vars(module).items()):
        entries = value.items() if isinstance(value, dict) else [(0, value)]
        for key, entry in entries if name != "_internal_dict" else ():
            for one in entry if isinstance(entry, list | tuple) else [entry]:
                if isinstance(one, str | int | float):
                    # A call scales each adapter and divides again, which can move the last digit.
                    yield name, str(key), f"{one:.6g}" if isinstance(one, float) else one
