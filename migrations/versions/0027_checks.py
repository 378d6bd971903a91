"""Evaluations now wait for the worker as comparisons do, in a table named for both."""

import sqlalchemy as sa
from alembic import op

revision = "0027"
down_revision = "0026"


def upgrade() -> None:
    # Copied and not renamed, so that its constraints take the new name on both engines.
    op.create_table(
        "checks",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column(
            "dataset_id",
            sa.String,
            sa.ForeignKey("datasets.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column(
            "job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("answer", sa.JSON),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    columns = "id, name, dataset_id, job_id, request, answer, created_at"
    op.execute(f"INSERT INTO checks ({columns}) SELECT {columns} FROM comparisons")
    op.drop_table("comparisons")
