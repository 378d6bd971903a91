from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.platform.db import Base, utc_now
from app.platform.jobs.tables import Job

LONGEST_NAME = 200


class Dataset(Base):
    """Its rows are in storage, as is all else that holds them, under `service.folder_of(id)`."""

    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    rows: Mapped[int] = mapped_column(sa.BigInteger)
    columns: Mapped[list[Any]]
    # Apart from the profiles in `columns`, so that a menu of files reads little.
    column_names: Mapped[list[Any]] = mapped_column(nullable=True)
    empty_columns: Mapped[list[Any]] = mapped_column(nullable=True)
    read_as: Mapped[dict[str, Any]]
    notes: Mapped[list[Any]]
    file_key: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now, index=True)
    # Only a combined one has these.
    origin: Mapped[dict[str, Any] | None]
    recipe: Mapped[dict[str, Any] | None]
    sources: Mapped[dict[str, Any] | None]  # The `Lineage` of each, by its id.
    # Only a pulled one has this: the connection and the request.
    pull: Mapped[dict[str, Any] | None]
    # Only a campaign's results have this. The campaign may since have been deleted.
    results_of: Mapped[str | None]

    @property
    def title(self) -> str:
        return self.name


class DatasetSource(Base):
    """A data set that another took rows from. It may since have been deleted."""

    __tablename__ = "dataset_sources"

    source_id: Mapped[str] = mapped_column(primary_key=True)
    dataset_id: Mapped[str] = mapped_column(
        sa.ForeignKey(Dataset.id, ondelete="CASCADE"), primary_key=True, index=True
    )


class PendingCombination(Base):
    """A data set that is being combined, or that could not be. It gives way to its `Dataset`."""

    __tablename__ = "combinations"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    job_id: Mapped[str] = mapped_column(sa.ForeignKey("jobs.id"))
    recipe: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    job: Mapped[Job] = relationship(lazy="joined")
