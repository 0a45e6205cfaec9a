from contextlib import closing
from datetime import UTC, datetime

import pytest

from sealmark.registry.audit import entries
from sealmark.registry.audit.log import AuditLog


@pytest.fixture
def log(url, tmp_path):
    with closing(AuditLog.enable(tmp_path / "home", url)) as log:
        yield log


@pytest.fixture
def sqlite_log(tmp_path):
    with closing(AuditLog.enable(tmp_path / "home")) as log:
        yield log


@pytest.fixture(scope="session")
def batch():
    """Makes entries that differ from each other. The log treats every kind alike."""
    now = datetime(2027, 1, 1, tzinfo=UTC)
    return lambda count, tag="a": [
        entries.key_entry(f"{tag}{i}", "staged", now) for i in range(count)
    ]
