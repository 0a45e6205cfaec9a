"""The head, the entries and the tree's nodes."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    position = BigInteger().with_variant(Integer, "sqlite")
    op.create_table(
        "sealmark_head",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("size", BigInteger, nullable=False),
        Column("checkpoint", LargeBinary, nullable=False),
    )
    searchable = ("time", "kind", "event", "sha256", "verdict", "key_id", "actor", "case")
    op.create_table(
        "sealmark_entries",
        Column("position", position, primary_key=True, autoincrement=False),
        Column("body", LargeBinary, nullable=False),
        *(Column(name, Text, index=name in ("event", "sha256")) for name in searchable),
    )
    op.create_table(
        "sealmark_nodes",
        Column("position", position, primary_key=True, autoincrement=False),
        Column("hash", LargeBinary, nullable=False),
    )
