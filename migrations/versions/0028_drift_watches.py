"""What a sync remembers of its new leads' spread."""

import sqlalchemy as sa
from alembic import op

revision = "0028"
down_revision = "0027"


def upgrade() -> None:
    op.add_column("crm_syncs", sa.Column("drift_watch", sa.JSON))
