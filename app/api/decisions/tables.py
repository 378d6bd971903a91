from datetime import datetime
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, column_property, declared_attr, mapped_column, relationship

from app.api.datasets.tables import Dataset
from app.platform.actor import actor_name
from app.platform.db import Base, utc_now
from app.platform.jobs.tables import Job


class Decision(Base):
    """The figures outlive the model and the data set; the rows go when `dataset_id` does."""

    __abstract__ = True
    kind: ClassVar[str]

    id: Mapped[str] = mapped_column(primary_key=True)
    title: Mapped[str] = mapped_column(nullable=True)
    job_id: Mapped[str | None] = mapped_column(sa.ForeignKey("jobs.id"))
    model: Mapped[str] = mapped_column(index=True)
    version: Mapped[int]
    dataset_id: Mapped[str | None] = mapped_column(
        sa.ForeignKey("datasets.id", ondelete="SET NULL")
    )
    request: Mapped[dict[str, Any]]
    figures: Mapped[dict[str, Any]]
    rows_key: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now, index=True)
    created_by: Mapped[str | None] = mapped_column(default=actor_name)

    @property
    def reference(self) -> str:
        """That of its model's version."""
        return f"{self.model}@{self.version}"

    @property
    def has_final_results(self) -> bool:
        """Results that came before the sales cycle had passed are to be sent again."""
        results = self.figures.get("results")
        return bool(results and results.get("mature") is not False)

    @declared_attr
    @classmethod
    def job(cls) -> Mapped[Job | None]:
        return relationship(Job, lazy="joined")

    @declared_attr
    @classmethod
    def dataset_name(cls) -> Mapped[str | None]:
        named = sa.select(Dataset.name).where(Dataset.id == cls.dataset_id)
        return column_property(named.scalar_subquery())


class Campaign(Decision):
    __tablename__ = "campaigns"
    kind = "campaign"


class Valuation(Decision):
    __tablename__ = "valuations"
    kind = "valuation"


class Forecast(Decision):
    __tablename__ = "forecasts"
    kind = "forecast"
