from datetime import datetime
from typing import Literal, TypeAlias

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from app.platform.db import Base, utc_now

AlertCode: TypeAlias = Literal[
    "run_failed", "feed_stopped", "driver_drifted", "track_record_off", "version_promoted"
]
DeliveryStatus: TypeAlias = Literal["pending", "delivered", "failed"]


class Alert(Base):
    """It is about a sync if it names one, and otherwise about the model. It outlives both."""

    __tablename__ = "alerts"

    id: Mapped[str] = mapped_column(primary_key=True)
    code: Mapped[AlertCode] = mapped_column(sa.String)
    model: Mapped[str]
    sync_id: Mapped[str | None]
    message: Mapped[str]
    opened_at: Mapped[datetime] = mapped_column(default=utc_now, index=True)
    closed_at: Mapped[datetime | None] = mapped_column(index=True)


class AlertTarget(Base):
    """A chat tool's URL is itself a credential, so only its origin is stored in the clear."""

    __tablename__ = "alert_targets"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    origin: Mapped[str]
    sealed_secrets: Mapped[bytes]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)


class Delivery(Base):
    """One message for one target. Its `id` is the `webhook-id` of every attempt."""

    __tablename__ = "alert_deliveries"

    id: Mapped[str] = mapped_column(primary_key=True)
    target_id: Mapped[str] = mapped_column(
        sa.ForeignKey(AlertTarget.id, ondelete="CASCADE"), index=True
    )
    alert_id: Mapped[str | None]  # Null for a test.
    body: Mapped[str]
    status: Mapped[DeliveryStatus] = mapped_column(sa.String, default="pending")
    attempts: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    attempted_at: Mapped[datetime | None]
    next_attempt_at: Mapped[datetime | None] = mapped_column(index=True)
