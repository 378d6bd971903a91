from datetime import date, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.api.models.tables import NamedModel
from app.platform.db import Base, utc_now
from app.platform.jobs.tables import Job


def _model_name(**options: bool) -> Any:
    return mapped_column(sa.ForeignKey(NamedModel.name, ondelete="CASCADE"), **options)  # type: ignore[arg-type]


class LeadOutcome(Base):
    """A row of the engine's ledger. It keeps the first score, which the log forgets in time."""

    __tablename__ = "lead_outcomes"
    __table_args__ = ({"sqlite_with_rowid": False},)

    model: Mapped[str] = _model_name(primary_key=True)
    lead_id: Mapped[str] = mapped_column(primary_key=True)
    scored_on: Mapped[int] = mapped_column(primary_key=True)
    version: Mapped[int]
    value: Mapped[float]
    grade: Mapped[str]
    allows_for_age: Mapped[bool]
    shown_closed: Mapped[bool]
    trained_on: Mapped[bool]
    outcome: Mapped[int | None]
    arrived_on: Mapped[int | None]
    closed_on: Mapped[int | None]
    read_on: Mapped[int]
    dated: Mapped[bool]
    export: Mapped[str]


class StoredRecord(Base):
    """The totals, which only new outcomes change. `id` is the subject of its shared links."""

    __tablename__ = "track_records"

    model: Mapped[str] = _model_name(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    figures: Mapped[dict[str, Any]]
    maturity_days: Mapped[float | None]
    synced_on: Mapped[date | None]


class OutcomeUpload(Base):
    __tablename__ = "outcome_uploads"

    id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = _model_name()
    job_id: Mapped[str] = mapped_column(sa.ForeignKey(Job.id, ondelete="CASCADE"))
    request: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    job: Mapped[Job] = relationship(lazy="joined")
