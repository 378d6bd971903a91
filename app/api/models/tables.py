from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.platform.actor import actor_name
from app.platform.db import Base, utc_now
from app.platform.jobs.tables import Job


class NamedModel(Base):
    """`last_version` only grows, so the number of a deleted version is not given out again."""

    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    live_version: Mapped[int | None]
    last_version: Mapped[int]


class DeletedModel(Base):
    """A later model of this name numbers on from here, so that `name@1` keeps one meaning.

    The row stays, and tells that model's campaigns from those of its namesake.
    """

    __tablename__ = "deleted_models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_version: Mapped[int]


class Version(Base):
    """The results are null until training ends.

    Only an erasure, or the first evaluation of imported coefficients, revises them afterwards.
    """

    __tablename__ = "model_versions"
    __table_args__ = (sa.UniqueConstraint("name", "version"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(sa.ForeignKey("models.name", ondelete="CASCADE"))
    version: Mapped[int]
    job_id: Mapped[str | None] = mapped_column(sa.ForeignKey("jobs.id"))
    request: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    created_by: Mapped[str | None] = mapped_column(default=actor_name)
    trained_at: Mapped[datetime | None]
    revised_at: Mapped[datetime | None]
    figures: Mapped[dict[str, Any] | None]
    lineage: Mapped[dict[str, Any]] = mapped_column(nullable=True, deferred=True)
    recipe: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    effects: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    held_out: Mapped[bytes | None] = mapped_column(deferred=True)

    job: Mapped[Job | None] = relationship(lazy="joined")
    model: Mapped[NamedModel] = relationship(lazy="joined")

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class CoefficientRow(Base):
    """`equation` is `main`, `second_stage`, `segment=<value>` or, for an order log, `spend`.

    A missing position is a zero.
    """

    __tablename__ = "coefficients"

    # `equation` is in no key: Postgres cannot index a text of more than about 2,700 bytes.
    number: Mapped[int] = mapped_column(
        sa.BigInteger().with_variant(sa.Integer, "sqlite"), sa.Identity(), primary_key=True
    )
    version_id: Mapped[str] = mapped_column(
        sa.ForeignKey("model_versions.id", ondelete="CASCADE"), index=True
    )
    equation: Mapped[str]
    position: Mapped[int]
    term: Mapped[str]
    estimate: Mapped[float]
    std_error: Mapped[float | None]
    p_value: Mapped[float | None]
    ci_low: Mapped[float | None]
    ci_high: Mapped[float | None]
    odds_ratio: Mapped[float | None]


class EvaluationRow(Base):
    """Its figures outlive the data set, and go with the version."""

    __tablename__ = "evaluations"

    id: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(
        sa.ForeignKey("model_versions.id", ondelete="CASCADE"), index=True
    )
    dataset_id: Mapped[str]
    figures: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    version: Mapped[Version] = relationship(lazy="selectin")
