"""Finding an entry by its seal, and the owners and manifests beside the entries."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    position = BigInteger().with_variant(Integer, "sqlite")
    op.add_column("sealmark_entries", Column("seal", Text))
    op.create_index("ix_sealmark_entries_seal", "sealmark_entries", ["seal"])
    op.create_table(
        "sealmark_owners",
        Column("position", position, primary_key=True, autoincrement=False),
        Column("owner", Text, nullable=False, index=True),
    )
    op.create_table(
        "sealmark_manifests",
        Column("position", position, primary_key=True, autoincrement=False),
        Column("id", Text, nullable=False, index=True),
        Column("data", LargeBinary, nullable=False),
    )
