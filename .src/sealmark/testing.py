"""Contract tests for plugins, with pytest. Subclass your role's suite, and name your plugin:

from sealmark.testing import EmbedderContract

class TestThumbnail(EmbedderContract):
    name = "thumbnail"
    settings = ("embedder.side=3",)
"""

import pytest

pytest.register_assert_rewrite("sealmark.core.testing")

from sealmark.core.testing.marks import DetectorContract, SamplerContract
from sealmark.core.testing.meaning import EmbedderContract, HasherContract
from sealmark.core.testing.models import AttackContract, GeneratorContract, InverterContract

__all__ = [
    "AttackContract",
    "DetectorContract",
    "EmbedderContract",
    "GeneratorContract",
    "HasherContract",
    "InverterContract",
    "SamplerContract",
]
