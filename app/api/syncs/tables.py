from datetime import date, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.api.syncs.connection_tables import Connection
from app.platform.db import Base, utc_now
from app.platform.jobs.tables import Job


class Sync(Base):
    __tablename__ = "crm_syncs"
    # Two syncs that wrote the same fields or table would overwrite each other for ever.
    __table_args__ = (
        sa.UniqueConstraint(
            "connection_id", "destination", name="uq_crm_syncs_connection_id_field_prefix"
        ),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    connection_id: Mapped[str] = mapped_column(sa.ForeignKey(Connection.id))
    destination: Mapped[str]
    settings: Mapped[dict[str, Any]]
    checkpoint: Mapped[dict[str, Any] | None]
    last_good_feeds: Mapped[dict[str, Any] | None]  # A `Reading` of each source.
    drift_watch: Mapped[dict[str, Any] | None]
    last_retraining: Mapped[dict[str, Any] | None]  # Its run may be long gone.
    next_run_at: Mapped[datetime | None]
    next_retraining_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def model_name(self) -> str:
        """Without any `@version`."""
        return str(self.settings["model"]).partition("@")[0]


class Run(Base):
    __tablename__ = "crm_runs"

    id: Mapped[str] = mapped_column(primary_key=True)
    sync_id: Mapped[str] = mapped_column(sa.ForeignKey(Sync.id), index=True)
    job_id: Mapped[str] = mapped_column(sa.ForeignKey(Job.id), index=True)
    trigger: Mapped[str]
    request: Mapped[dict[str, Any]]
    result: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    job: Mapped[Job] = relationship(lazy="joined")

    @property
    def as_of(self) -> date:
        """The same on every attempt, also after midnight."""
        stated = self.request.get("as_of")
        return date.fromisoformat(stated) if stated else self.created_at.date()


class RunLead(Base):
    """A lead that a run could not handle, or that a dry run would change."""

    __tablename__ = "crm_run_leads"

    number: Mapped[int] = mapped_column(
        sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True
    )
    run_id: Mapped[str] = mapped_column(sa.ForeignKey(Run.id, ondelete="CASCADE"), index=True)
    lead_id: Mapped[str]
    outcome: Mapped[str]
    reason: Mapped[str | None]
    before: Mapped[dict[str, Any] | None]
    after: Mapped[dict[str, Any] | None]


class CountedLead(Base):
    """A lead that an unfinished run has counted, so that it is not counted again."""

    __tablename__ = "crm_counted_leads"

    run_id: Mapped[str] = mapped_column(sa.ForeignKey(Run.id, ondelete="CASCADE"), primary_key=True)
    lead_id: Mapped[str] = mapped_column(primary_key=True)
    outcome: Mapped[str]
    note: Mapped[str | None]


class PendingLead(Base):
    """A lead to read whether or not it counts as changed.

    Either its write failed in the run `failed_in`, or that is null and a webhook announced it.
    """

    __tablename__ = "crm_pending_leads"
    __table_args__ = (sa.Index(None, "sync_id", "lead_id"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    sync_id: Mapped[str] = mapped_column(sa.ForeignKey(Sync.id, ondelete="CASCADE"))
    lead_id: Mapped[str]
    failed_in: Mapped[str | None]
