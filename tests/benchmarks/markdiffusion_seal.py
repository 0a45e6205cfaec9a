"""MarkDiffusion's SEAL, as far as it runs without BLIP-2: building its noise, and matching patches.

Run it in a throwaway environment that has markdiffusion. It imports nothing of Sealmark's.
"""

import sys
import time
from statistics import median
from types import SimpleNamespace
from unittest import mock

import diffusers
import sentence_transformers  # noqa: F401
import torch

# What is timed uses no torchvision, so an empty one will do, once the libraries have seen none.
_ = diffusers.StableDiffusionPipeline
for name in ("torchvision", "torchvision.transforms", "torchvision.transforms.functional"):
    sys.modules.setdefault(name, mock.MagicMock())

from markdiffusion.detection.seal.seal_detection import SEALDetector  # noqa: E402
from markdiffusion.watermark.seal.seal import SEALUtils  # noqa: E402

tools = SEALUtils(SimpleNamespace(image_size=(512, 512), device="cpu"))
detector = SEALDetector(1024, 7, 70, None, None, None, 3, "cpu")
building, matching = [], []
for _ in range(9):
    start = time.perf_counter()
    noise = tools.generate_initial_noise(torch.randn(768), 1024, 7, 42)
    built = time.perf_counter()
    detector.eval_watermark(noise, noise)
    building.append(built - start)
    matching.append(time.perf_counter() - built)
print(f"At 4x64x64: noise {1000 * median(building):.0f} ms, match {1000 * median(matching):.0f} ms")
