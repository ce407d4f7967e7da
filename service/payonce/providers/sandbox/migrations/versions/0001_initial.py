"""The first format. The first release wrote it with no revision, so existing tables are kept."""

from alembic import op
from sqlalchemy import BigInteger, Column, Index, MetaData, Table, Text, text

revision = "0001"
down_revision = None

TEXT = Text().with_variant(Text(collation="C"), "postgresql")
HAS_TIMER = text("due_at IS NOT NULL")

metadata = MetaData()
Table(
    "sandbox_dossiers",
    metadata,
    Column("merchant_id", TEXT, primary_key=True),
    Column("payment_id", TEXT, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("due_at", BigInteger),
    Column("record", TEXT, nullable=False),
    Index("sandbox_due", "due_at", sqlite_where=HAS_TIMER, postgresql_where=HAS_TIMER),
)
Table(
    "sandbox_secrets",
    metadata,
    Column("merchant_id", TEXT, primary_key=True),
    Column("secret", TEXT, nullable=False),
)
Table(
    "sandbox_journal",
    metadata,
    Column("merchant_id", TEXT, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("record", TEXT, nullable=False),
)


def upgrade() -> None:
    metadata.create_all(op.get_bind(), checkfirst=True)
