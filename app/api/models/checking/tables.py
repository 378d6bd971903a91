from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.api.datasets.tables import Dataset
from app.api.models.tables import Version
from app.platform.db import Base, utc_now
from app.platform.jobs.tables import Job


class TraceRow(Base):
    """Of a version that a sync trained, and whose rows were never stored."""

    __tablename__ = "version_traces"

    version_id: Mapped[str] = mapped_column(
        sa.ForeignKey(Version.id, ondelete="CASCADE"), primary_key=True
    )
    last_day: Mapped[float | None]
    digests: Mapped[bytes | None]


class Check(Base):
    """An evaluation or a comparison, as asked of the worker and as answered.

    Its notes may quote cells, so it goes with the data set.
    """

    __tablename__ = "checks"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]  # Of the model, and for an evaluation with its version.
    dataset_id: Mapped[str] = mapped_column(
        sa.ForeignKey(Dataset.id, ondelete="CASCADE"), index=True
    )
    job_id: Mapped[str] = mapped_column(sa.ForeignKey(Job.id, ondelete="CASCADE"))
    request: Mapped[dict[str, Any]]
    answer: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    job: Mapped[Job] = relationship(lazy="joined")
