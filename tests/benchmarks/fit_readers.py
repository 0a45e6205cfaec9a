"""Fits the readers that Sealmark ships, and writes them to a folder.

python tests/benchmarks/fit_readers.py real PICTURES FOLDER [FOLD]    # about 15 minutes
python tests/benchmarks/fit_readers.py mini FOLDER                    # about 30 minutes

The real latent spaces are fitted together, and differ only in their last layer: none has enough
pictures for a network of its own. With FOLD, that fold's pictures are left out.
"""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL.Image import Image
from real_pictures import SPACES, real_pictures
from torch.nn import functional

from sealmark.core.arrays import Floats
from sealmark.core.batches import batched
from sealmark.core.discovery import load_plugins
from sealmark.core.keys import seed_noise
from sealmark.core.profiles.composing import compose
from sealmark.core.profiles.stack import StackBuilder
from sealmark.plugins.lib.calibration.reader import worn_copies
from sealmark.plugins.lib.reader import network

FILTERS, HIDDEN = 48, 32
STEPS = 10_000
RATE = 0.01
CROP = 32
MINI_PICTURES = 1280
CROPS_A_STEP = {"sd": 8, "sdxl": 5, "sd3": 4, "flux": 8, "qwen": 3, "mini": 24}
UNWORN_SHARE = {"sd": 0.15, "sdxl": 0.15, "sd3": 0.28, "flux": 0.22, "qwen": 0.45, "mini": 0.25}
"""Of the crops. They teach detail that wear removes, so more of them costs worn pictures."""
GREY_SHARE = 0.65
"""Of the unworn crops."""
YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.338, -0.662, 1.0], [1.0, -0.838, -0.162]])
POSITIVE = ("own_power", "pooling", "floor")


@dataclass(frozen=True)
class Example:
    copies: list[np.typing.NDArray[np.uint8]]
    """The network's input for the clean picture, a grey copy, and then worn ones."""
    noise: Floats
    """Channels last."""


def example(image: Image, noise: Floats, random: np.random.Generator) -> Example:
    grey = image.convert("L").convert("RGB")
    images = [image, grey, *worn_copies(image, random), *worn_copies(image, random)]
    copies = [network.to_pixels(one, *noise.shape[1:]) for one in images]
    return Example(copies, np.moveaxis(noise, 0, -1))


def _pad(values: torch.Tensor, width: int) -> torch.Tensor:
    padded = functional.pad(values.permute(0, 3, 1, 2).float(), [width] * 4, "replicate")
    return padded.permute(0, 2, 3, 1)


def _convolve(values: torch.Tensor, kernel: torch.Tensor, stride: int) -> torch.Tensor:
    result = functional.conv2d(values.permute(0, 3, 1, 2), kernel.permute(3, 2, 0, 1), None, stride)
    return result.permute(0, 2, 3, 1)


TORCH = network.Backend(torch, _pad, _convolve)


def start(channels: Mapping[str, int]) -> dict[str, torch.Tensor]:
    """Random parameters, with a head for each latent space. Positive ones are logarithms."""

    def layer(*shape: int) -> torch.Tensor:
        return torch.randn(shape) / math.sqrt(3 * math.prod(shape[:-1]))

    parameters = {
        "filters": layer(2 * network.CELL, 2 * network.CELL, 3, FILTERS),
        "own_power": torch.full((FILTERS,), math.log(9)),
        "pooling": 0.3 * torch.randn(FILTERS, FILTERS) - math.log(18 * FILTERS),
        "floor": torch.full((FILTERS,), -2.0),
        "mixing": layer(3, 3, HIDDEN, HIDDEN),
    }
    for name, shape, scale in (
        ("gate_in", (FILTERS, HIDDEN), 0.3),
        ("gate_out", (HIDDEN, FILTERS), 0.05),
        ("narrow", (FILTERS, HIDDEN), 1),
        ("widen", (HIDDEN, FILTERS), 1),
    ):
        parameters |= {name: scale * layer(*shape), f"{name}_bias": torch.zeros(shape[1])}
    parameters |= {space: layer(3, 3, FILTERS, count) for space, count in channels.items()}
    return {name: values.requires_grad_() for name, values in parameters.items()}


def weights(parameters: Mapping[str, torch.Tensor], space: str) -> dict[str, torch.Tensor]:
    """The filters are learnt in YCbCr, which converges faster, and are blind to a flat colour."""
    filters = YCBCR.T @ (parameters["filters"] - parameters["filters"].mean(dim=(0, 1)))
    shared = {name: values for name, values in parameters.items() if name not in CROPS_A_STEP}
    positive = {name: parameters[name].exp() for name in POSITIVE}
    return shared | positive | {"filters": filters, "head": parameters[space]}


def crops(space: str, examples: list[Example], random: np.random.Generator) -> list[torch.Tensor]:
    pixels, noise, cell = [], [], network.CELL
    for _ in range(CROPS_A_STEP[space]):
        one = examples[random.integers(len(examples))]
        if random.random() < UNWORN_SHARE[space]:
            copy = one.copies[random.random() < GREY_SHARE]
        else:
            copy = one.copies[random.integers(2, len(one.copies))]
        y, x = (random.integers(side - CROP + 1) for side in one.noise.shape[:2])
        pixels.append(copy[y * cell : (y + CROP) * cell, x * cell : (x + CROP) * cell])
        noise.append(one.noise[y : y + CROP, x : x + CROP])
    return [torch.tensor(np.stack(arrays)) for arrays in (pixels, noise)]


def fit(examples: Mapping[str, list[Example]], folder: Path, random: np.random.Generator) -> None:
    """Maximises the correlation of estimate and noise, which is what a detector's z grows with."""
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    parameters = start({space: own[0].noise.shape[-1] for space, own in examples.items()})
    groups = [
        {"params": [p for n, p in parameters.items() if n not in POSITIVE], "weight_decay": 0.05},
        {"params": [parameters[name] for name in POSITIVE], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [RATE, 3 * RATE], STEPS, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(STEPS):
        optimiser.zero_grad()
        for space, own in examples.items():
            pixels, noise = crops(space, own, random)
            estimate = network.estimate(weights(parameters, space), pixels, TORCH)
            spread = (estimate.square().mean(dim=(1, 2, 3)) + 1e-4).sqrt()
            (-(estimate * noise).mean(dim=(1, 2, 3)) / spread).sum().backward()
        torch.nn.utils.clip_grad_norm_(parameters.values(), 1)
        optimiser.step()
        schedule.step()
    folder.mkdir(parents=True, exist_ok=True)
    for space in examples:
        arrays = {name: w.detach().numpy() for name, w in weights(parameters, space).items()}
        np.savez(folder / f"{space}.npz", **arrays)


def fit_real(pictures: Path, folder: Path, fold: int | None = None) -> None:
    random, kept = np.random.default_rng(0), [p for p in real_pictures(pictures) if p.fold != fold]
    examples = {
        space: [example(p.image(), p.noise(), random) for p in kept if p.space == space]
        for space in SPACES
    }
    fit(examples, folder, random)


def mini_pictures() -> Iterable[tuple[Image, Floats]]:
    builder = StackBuilder(load_plugins())
    stack = builder.assemble(compose(builder, "mini"))
    shape = stack.generator.noise_shape(stack.generator.sizes[0])
    prompts = Path(__file__).with_name("training-prompts.txt").read_text().splitlines()
    for batch in batched(range(MINI_PICTURES), 16):
        noise = [seed_noise(900_000 + index, 1, *shape) for index in batch]
        images = stack.generate([prompts[index % len(prompts)] for index in batch], noise)
        yield from zip(images, noise, strict=True)


def fit_mini(folder: Path) -> None:
    random = np.random.default_rng(0)
    fit({"mini": [example(*pair, random) for pair in mini_pictures()]}, folder, random)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["real", pictures, folder, *fold]:
            fit_real(Path(pictures), Path(folder), *map(int, fold))
        case ["mini", folder]:
            fit_mini(Path(folder))
        case _:
            raise SystemExit(__doc__)
