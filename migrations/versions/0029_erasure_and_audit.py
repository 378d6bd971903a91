"""Erasures, the audit, and who made each version and decision."""

import sqlalchemy as sa
from alembic import op

revision = "0029"
down_revision = "0028"


def upgrade() -> None:
    op.create_table(
        "audit_entries",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("key_name", sa.String, nullable=False),
        sa.Column("action", sa.String, nullable=False),
        sa.Column("subject", sa.String, nullable=False),
        sa.Column("subject_name", sa.String),
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id"), nullable=False),
        sa.Column("sealed_request", sa.LargeBinary),
        sa.Column("result", sa.JSON, nullable=False),
        sa.Column("created_by", sa.String),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "erased_digests",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("scope", sa.String, primary_key=True),
        sa.Column("erasure_id", sa.String, primary_key=True),
    )
    for table in ("model_versions", "campaigns", "valuations", "forecasts"):
        op.add_column(table, sa.Column("created_by", sa.String))
    op.add_column("model_versions", sa.Column("revised_at", sa.DateTime(timezone=True)))
