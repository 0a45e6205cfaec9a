from types import SimpleNamespace

import pytest

from sealmark.core.io.sizes import Size


@pytest.fixture(scope="session")
def canvas():
    """Stands in for a generator where only its noise's shape matters."""
    return SimpleNamespace(sizes=[Size(32, 32)], noise_shape=lambda size: (4, 32, 32))
