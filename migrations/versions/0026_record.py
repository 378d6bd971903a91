"""The score log, the outcomes of scored leads, and each model's track record."""

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.create_table(
        "score_log",
        sa.Column("model", sa.String, primary_key=True),
        sa.Column("lead_id", sa.String, primary_key=True),
        sa.Column("scored_at", sa.BigInteger, primary_key=True),
        *_score(),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "lead_outcomes",
        sa.Column("model", sa.String, _of_a_model(), primary_key=True),
        sa.Column("lead_id", sa.String, primary_key=True),
        sa.Column("scored_on", sa.Integer, primary_key=True),
        *_score(),
        sa.Column("trained_on", sa.Boolean, nullable=False),
        sa.Column("outcome", sa.Integer),
        sa.Column("arrived_on", sa.Integer),
        sa.Column("closed_on", sa.Integer),
        sa.Column("read_on", sa.Integer, nullable=False),
        sa.Column("dated", sa.Boolean, nullable=False),
        sa.Column("export", sa.String, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "track_records",
        sa.Column("model", sa.String, _of_a_model(), primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("figures", sa.JSON, nullable=False),
        sa.Column("maturity_days", sa.Double),
        sa.Column("synced_on", sa.Date),
    )
    op.create_table(
        "outcome_uploads",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("model", sa.String, _of_a_model(), nullable=False),
        sa.Column(
            "job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )


def _of_a_model() -> sa.ForeignKey:
    return sa.ForeignKey("models.name", ondelete="CASCADE")


def _score() -> list[sa.schema.SchemaItem]:
    return [
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("grade", sa.String, nullable=False),
        sa.Column("allows_for_age", sa.Boolean, nullable=False),
        sa.Column("shown_closed", sa.Boolean, nullable=False),
    ]
