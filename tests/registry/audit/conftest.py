import os
import secrets
from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy

from sealmark.registry.audit import entries
from sealmark.registry.audit.database import parse_url
from sealmark.registry.audit.log import AuditLog

SERVER = os.environ.get("SEALMARK_POSTGRESQL")


@pytest.fixture
def postgresql():
    """The URL of a new, empty database."""
    if not SERVER:
        pytest.skip("SEALMARK_POSTGRESQL names no server")
    server, name = parse_url(SERVER), f"test_{secrets.token_hex(6)}"
    engine = sqlalchemy.create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield server.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.getfixturevalue("postgresql") if request.param == "postgresql" else None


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
