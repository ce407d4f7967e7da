"""The times by which the sandbox lists its objects, and its clock.

Older rows have the time 0, so they keep their order, which is by id.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TABLE = "sandbox_dossiers"


def upgrade() -> None:
    op.add_column(TABLE, sa.Column("created_at", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column(TABLE, sa.Column("revised_at", sa.BigInteger))
    op.create_index("sandbox_by_time", TABLE, ["merchant_id", "created_at", "payment_id"])
    is_revised = sa.text("revised_at IS NOT NULL")
    op.create_index(
        "sandbox_by_revision",
        TABLE,
        ["merchant_id", "revised_at", "payment_id"],
        sqlite_where=is_revised,
        postgresql_where=is_revised,
    )
    op.create_table(
        "sandbox_clock",
        sa.Column("slot", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("ahead", sa.BigInteger, nullable=False),
    )
