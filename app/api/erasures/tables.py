from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.platform.actor import actor_name
from app.platform.db import Base, utc_now
from app.platform.jobs.tables import Job


class Erasure(Base):
    """`sealed_request` is encrypted, and is kept only until the job ends."""

    __tablename__ = "erasures"

    id: Mapped[str] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(sa.ForeignKey(Job.id))
    sealed_request: Mapped[bytes | None]
    result: Mapped[dict[str, Any]]
    created_by: Mapped[str | None] = mapped_column(default=actor_name)
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    job: Mapped[Job] = relationship(lazy="joined")
