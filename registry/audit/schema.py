"""The log's tables, as the last migration leaves them."""

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, Table, Text

REVISION = "2"

_Position = BigInteger().with_variant(Integer, "sqlite")  # which makes it the row id
metadata = MetaData()

head = Table(
    "sealmark_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("size", BigInteger, nullable=False),
    Column("checkpoint", LargeBinary, nullable=False),
)

entries = Table(
    "sealmark_entries",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("body", LargeBinary, nullable=False),
    # Copies of the body's fields, to search by. `audit verify` compares them with it.
    Column("time", Text),
    Column("kind", Text),
    Column("event", Text, index=True),
    Column("sha256", Text, index=True),
    Column("verdict", Text),
    Column("key_id", Text),
    Column("actor", Text),
    Column("case", Text),
    Column("seal", Text, index=True),
)

nodes = Table(
    "sealmark_nodes",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("hash", LargeBinary, nullable=False),
)

# These two lie beside the tree, by the position of a seal's entry. No checkpoint covers them.

owners = Table(
    "sealmark_owners",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("owner", Text, nullable=False, index=True),
)

manifests = Table(
    "sealmark_manifests",
    metadata,
    Column("position", _Position, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False, index=True),
    Column("data", LargeBinary, nullable=False),
)
