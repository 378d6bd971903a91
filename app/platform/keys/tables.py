from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from app.platform.db import Base, utc_now

Role = Literal["admin", "score", "viewer"]


class ApiKey(Base):
    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[Role] = mapped_column(sa.String)
    digest: Mapped[bytes] = mapped_column(unique=True)
    hint: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    revoked_at: Mapped[datetime | None]


class SignIn(Base):
    """A browser that has shown a key. `LEADLIFT_API_KEY` has no row, so this points to none."""

    __tablename__ = "sign_ins"

    token_digest: Mapped[bytes] = mapped_column(primary_key=True)
    sealed_key: Mapped[bytes]
    expires_at: Mapped[datetime]
